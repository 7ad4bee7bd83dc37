#include "tools/like_warnings.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/text.h"

namespace tidemark {
namespace {

struct Group {
  Problem first;
  std::vector<std::string> other_tables;
  std::vector<std::string> other_fixes;
};

// The longest of the names that stands in the cause. Empty if none does.
std::string table_in(const std::string& cause, const std::vector<std::string>& names) {
  std::string found;
  for (const std::string& name : names) {
    if (name.size() > found.size() && cause.find(name) != std::string::npos) found = name;
  }
  return found;
}

// Leaves out words that lead both fixes in, such as "if that can happen: ".
std::string own_part(const std::string& fix, const std::string& first) {
  const auto lead = first.find(": ");
  const bool is_shared = lead != std::string::npos && fix.starts_with(first.substr(0, lead + 2));
  return is_shared ? fix.substr(lead + 2) : fix;
}

void add_if_new(std::string text, std::vector<std::string>& to) {
  if (std::ranges::count(to, text) == 0) to.push_back(std::move(text));
}

}  // namespace

std::vector<Problem> group_like_warnings(const std::vector<Problem>& warnings,
                                         const std::set<TableName>& tables) {
  std::vector<std::string> names(tables.size());
  std::ranges::transform(tables, names.begin(), &TableName::text);
  std::vector<Group> groups;
  std::map<std::pair<std::string_view, unsigned>, std::size_t> by_kind;
  for (const Problem& warning : warnings) {
    const std::string table = table_in(warning.cause, names);
    const std::size_t index =
        table.empty()
            ? groups.size()
            : by_kind.try_emplace({warning.kind.file_name(), warning.kind.line()}, groups.size())
                  .first->second;
    if (index == groups.size()) {
      groups.push_back({warning});
      continue;
    }
    Group& group = groups[index];
    add_if_new(table, group.other_tables);
    if (warning.fix != group.first.fix)
      add_if_new(own_part(warning.fix, group.first.fix), group.other_fixes);
  }
  std::vector<Problem> joined;
  for (Group& group : groups) {
    Problem& warning = joined.emplace_back(std::move(group.first));
    if (!group.other_tables.empty())
      warning.cause += fmt::format(". More of the same for {}", join(group.other_tables));
    for (const std::string& fix : group.other_fixes)
      warning.fix += (warning.fix.ends_with(';') ? " " : "; ") + fix;
  }
  return joined;
}

}  // namespace tidemark
