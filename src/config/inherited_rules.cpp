#include "config/inherited_rules.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/column_naming.h"
#include "core/text.h"

namespace tidemark {
namespace {

// A Table with just enough of the original for a rule to be matched against.
Table outline_of(const Original& original, Dialect dialect) {
  Table table;
  table.name = original.name;
  table.other_names = original.names;
  table.dialect = dialect;
  return table;
}

// The column's present name comes first.
std::vector<std::string> all_names_of(const Column& column) {
  std::vector<std::string> names{column.name};
  names.insert(names.end(), column.identity.other_names.begin(), column.identity.other_names.end());
  return names;
}

std::set<std::string> names_in_original(const Original& original, const std::string& name) {
  const auto found = original.column_names.find(name);
  std::set<std::string> names{name};
  if (found != original.column_names.end())
    names.insert(found->second.begin(), found->second.end());
  return names;
}

// Works out what one rule hides in a table because it hides it in the table's originals.
class Heir {
 public:
  Heir(const ShapeRule& rule, const Table& table)
      : rule_{rule}, table_{table}, is_own_{rule.applies_to(table)} {
    for (const Original& original : table.originals) {
      Table outline = outline_of(original, table.dialect);
      if (rule.applies_to(outline)) originals_.emplace_back(&original, std::move(outline));
    }
  }

  void add_hiding_of(const Column& column, ShapeRule& inherited) const {
    const std::vector<std::string> names = all_names_of(column);
    if (const auto name = excluded_name(names)) inherited.exclude.push_back({*name});
    for (const auto& [pattern, mask] : rule_.masks) {
      if (const auto name = name_meant(pattern, names)) inherited.masks.push_back({{*name}, mask});
    }
    for (const auto& [pattern, hiding] : rule_.json_hidings) {
      if (const auto name = name_meant(pattern, names))
        inherited.json_hidings.push_back({{*name}, hiding});
    }
  }

 private:
  // Whether `test` holds for an original and a name that the column has had there.
  template <typename Test>
  [[nodiscard]] bool holds_in_an_original(const std::string& name, const Test& test) const {
    return std::ranges::any_of(originals_, [&](const auto& original) {
      return std::ranges::any_of(
          names_in_original(*original.first, name),
          [&](const std::string& there) { return test(original.second, there); });
    });
  }

  // The first of a column's `names` that the pattern matches in an original. Nothing if none does,
  // or if the rule already matches the column in the table itself.
  [[nodiscard]] std::optional<std::string> name_meant(const NamePattern& pattern,
                                                      const std::vector<std::string>& names) const {
    const auto means = [&](const Table& table, const std::string& name) {
      return names_column(pattern, table, name);
    };
    if (is_own_ &&
        std::ranges::any_of(names, [&](const auto& name) { return means(table_, name); }))
      return std::nullopt;
    for (const std::string& name : names) {
      if (holds_in_an_original(name, means)) return name;
    }
    return std::nullopt;
  }

  // An `include` says nothing of a column that the original does not have.
  [[nodiscard]] bool is_left_out_of_include(const std::string& name) const {
    const auto is_left_out_in = [&](const auto& original) {
      const auto names = original.first->column_names.find(name);
      return names != original.first->column_names.end() &&
             std::ranges::any_of(names->second, [&](const std::string& there) {
               return !lists_column(rule_.include, original.second, there);
             });
    };
    return !rule_.include.empty() && std::ranges::any_of(originals_, is_left_out_in);
  }

  [[nodiscard]] std::optional<std::string> excluded_name(
      const std::vector<std::string>& names) const {
    for (const NamePattern& pattern : rule_.exclude) {
      if (auto name = name_meant(pattern, names)) return name;
    }
    if (is_own_) return std::nullopt;
    // A computed column may hide the one whose place it takes.
    for (const ComputedColumn& computed : rule_.computed) {
      if (auto name = name_meant({computed.name}, names)) return name;
    }
    for (const std::string& name : names) {
      if (is_left_out_of_include(name)) return name;
    }
    return std::nullopt;
  }

  const ShapeRule& rule_;
  const Table& table_;
  bool is_own_;
  // The originals that the rule applies to, each with its outline.
  std::vector<std::pair<const Original*, Table>> originals_;
};

}  // namespace

bool is_declared_original(const std::vector<ShapeRule>& rules, const Table& table) {
  return std::ranges::any_of(rules, [&](const ShapeRule& rule) {
    return !rule.follows_renames() && rule.rename.empty() && is_or_was_among(table, rule.tables) &&
           sends_every_operation({rule}, table);
  });
}

bool applies_to_an_original(const ShapeRule& rule, const Table& table) {
  return std::ranges::any_of(table.originals, [&](const Original& original) {
    return rule.applies_to(outline_of(original, table.dialect));
  });
}

std::optional<ShapeRule> inherited_rule(const ShapeRule& rule, const Table& table) {
  const Heir heir{rule, table};
  ShapeRule inherited{.exclude_keeps_key = rule.exclude_keeps_key, .is_borrowed = rule.is_borrowed};
  for (const Column& column : table.columns) heir.add_hiding_of(column, inherited);
  return inherited.hides_columns() ? std::optional{std::move(inherited)} : std::nullopt;
}

std::optional<std::string> inheritance_notice(const std::vector<ShapeRule>& rules,
                                              const Table& table) {
  if (table.originals.empty() || is_declared_original(rules, table)) return std::nullopt;
  std::set<std::string> hidden;
  for (const ShapeRule& rule : rules) {
    const ShapeRule inherited = inherited_rule(rule, table).value_or(ShapeRule{});
    for (const NamePattern& column : inherited.exclude) hidden.insert(column.name);
    for (const auto& [column, mask] : inherited.masks) hidden.insert(column.name);
    for (const auto& [column, hiding] : inherited.json_hidings) hidden.insert(column.name);
  }
  if (hidden.empty()) return std::nullopt;
  std::vector<std::string> names(hidden.size());
  std::ranges::transform(hidden, names.begin(), display_identifier);
  return fmt::format("{}, so what is hidden there is hidden in its {} too", suspicion_of(table),
                     join(names));
}

std::string suspicion_of(const Table& table) {
  std::set<std::string> distinct;
  for (const Original& original : table.originals)
    distinct.insert((original.name == table.name ? "an earlier " : "") + original.name.text());
  const std::vector<std::string> originals{distinct.begin(), distinct.end()};
  return fmt::format("{} may be a copy of {}", table.name.text(), join(originals, " or "));
}

std::string inheritance_fix(const TableName& table) {
  return fmt::format(
      "if it is no copy, and should be sent whole, give the sink a shape rule that has only "
      "tables = ['{}']",
      table.text());
}

}  // namespace tidemark
