#include "config/name_binding.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/column_naming.h"
#include "core/error.h"
#include "core/text.h"
#include "format/json_text.h"

namespace tidemark {
namespace {

template <typename Test>
std::optional<std::size_t> first_column(const Table& table, Test test) {
  const auto found = std::ranges::find_if(table.columns, test);
  if (found == table.columns.end()) return std::nullopt;
  return found - table.columns.begin();
}

// A present name counts over a former one.
std::optional<std::size_t> holder_of(const std::string& name, const Table& table) {
  if (const auto present = table.find(name)) return present;
  return first_column(table, [&](const Column& column) {
    return !column.identity.is_uncertain && column.identity.other_names.contains(name);
  });
}

}  // namespace

std::vector<std::size_t> columns_ever_named(const std::vector<NamePattern>& patterns,
                                            const Table& table) {
  const auto is_listed = [&](const std::string& name) {
    return lists_column(patterns, table, name);
  };
  std::vector<std::size_t> columns;
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    const Column& column = table.columns[i];
    if (is_listed(column.name) || std::ranges::any_of(column.identity.other_names, is_listed))
      columns.push_back(i);
  }
  return columns;
}

std::vector<std::size_t> columns_named(const std::vector<NamePattern>& patterns,
                                       const Table& table) {
  std::vector<std::size_t> columns;
  for (const NamePattern& pattern : patterns) {
    const auto was_renamed = [&](std::size_t i) {
      return !names_column(pattern, table, table.columns[i].name);
    };
    std::vector<std::size_t> named = columns_ever_named({pattern}, table);
    if (!std::ranges::all_of(named, was_renamed)) std::erase_if(named, was_renamed);
    columns.insert(columns.end(), named.begin(), named.end());
  }
  return columns;
}

std::set<std::string> NameBinding::names() const {
  std::set<std::string> names;
  for (const Table* const table : {&then_, &now_}) {
    for (const Column& column : table->columns) {
      names.insert(column.name);
      if (!column.identity.is_uncertain)
        names.insert(column.identity.other_names.begin(), column.identity.other_names.end());
    }
  }
  return names;
}

std::optional<std::size_t> NameBinding::column_of(const std::string& name) const {
  if (handed_over_.contains(name) && then_.lost_names.contains(name)) return std::nullopt;
  // Identities mean nothing in a document, or between two tables.
  if (now_.oid == 0 || then_.oid != now_.oid || then_.relation != now_.relation)
    return holder_of(name, then_);

  // A change that has the dropped column was made while the name still meant that one.
  const auto predecessor = first_column(then_, [&](const Column& column) {
    return handed_over_.contains(name) &&
           (column.name == name || column.identity.other_names.contains(name)) &&
           is_dropped(column);
  });
  if (predecessor) {
    const Column& column = then_.columns[*predecessor];
    return column.name == name || !column.identity.is_uncertain ? predecessor : std::nullopt;
  }
  const auto present = holder_of(name, now_);
  const int number = present ? now_.columns[*present].identity.number : 0;
  const auto same = first_column(
      then_, [&](const Column& column) { return number != 0 && column.identity.number == number; });
  return same ? same : holder_of(name, then_);
}

bool NameBinding::is_newer(const std::string& name) const {
  return !handed_over_.contains(name) && !then_.lost_names.contains(name) &&
         std::ranges::none_of(then_.columns, [&](const Column& column) {
           return column.identity.other_names.contains(name);
         });
}

bool NameBinding::is_dropped(const Column& column) const {
  return std::ranges::none_of(now_.columns, [&](const Column& present) {
    return present.identity.number == column.identity.number;
  });
}

bool is_rebound(const std::string& name, int number, const std::vector<ShapeRule>& rules,
                const Table& table) {
  return std::ranges::any_of(rules, [&](const ShapeRule& rule) {
    const auto entry = rule.rebind.find(name);
    return entry != rule.rebind.end() && entry->second == number && rule.applies_to(table);
  });
}

std::set<std::string> names_handed_over(const std::map<std::string, int>& before,
                                        const std::map<std::string, int>& now,
                                        const std::vector<ShapeRule>& rules, const Table& table) {
  std::set<std::string> handed_over;
  std::vector<std::string> taken;
  std::vector<std::string> edits;
  std::vector<std::string> rebinds;
  for (const auto& [name, number] : now) {
    const auto then = before.find(name);
    if (then == before.end() || then->second == number) continue;
    const auto meant = std::ranges::find(table.columns, then->second, &Column::number);
    if (meant == table.columns.end()) {
      handed_over.insert(name);
    } else if (!is_rebound(name, number, rules, table)) {
      taken.push_back(display_identifier(name));
      edits.push_back(fmt::format("{} for {}", display_identifier(meant->name), taken.back()));
      rebinds.push_back(fmt::format("{} = {}", json_string(taken.back()), number));
    }
  }
  if (taken.empty()) return handed_over;
  throw StopError{
      fmt::format("the sink reads {} of {}, but another column has taken that name", join(taken),
                  table.name.text()),
      fmt::format("to keep to the renamed column, write {} in the sink's where, compute, key, "
                  "rename, topic and headers and under [outbox], but leave exclude and mask as "
                  "they are. If a name that "
                  "they then have is to mean the column that has it now, add the shape rule "
                  "{{ tables = [{}], rebind = {{ {} }} }}. The name also passes on by itself once "
                  "the renamed column is dropped",
                  join(edits), json_string(table.name.text()), join(rebinds))};
}

}  // namespace tidemark
