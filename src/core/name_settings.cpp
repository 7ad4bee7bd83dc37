#include "core/name_settings.h"

#include <fmt/core.h>

#include <set>

namespace tidemark {
namespace {

TablePattern read_pattern(std::string_view text, const Setting& blame) {
  if (Regex::is_spelled_as_one(text)) read_regex(text, blame);
  auto pattern = TablePattern::parse(text, blame.naming());
  if (!pattern) {
    blame.reject(
        "is not a table name",
        R"(write one name such as orders, billing.* or, with a space or a dash, "Mixed Case"."audit-log")");
  }
  return std::move(*pattern);
}

const Setting::List& nonempty_list(const Setting& list) {
  if (list.list().empty()) list.reject("is empty", "list at least one, or remove the key");
  return list.list();
}

}  // namespace

Regex read_regex(std::string_view text, const Setting& blame) {
  auto regex = Regex::parse(text);
  if (!regex)
    blame.reject("is not a valid regular expression",
                 "use ECMAScript's syntax, between slashes, in at most 1000 bytes");
  return std::move(*regex);
}

std::vector<TablePattern> read_patterns(const Setting& list) {
  std::vector<TablePattern> patterns;
  std::set<TableName> named;
  for (const Setting& item : list.list()) {
    patterns.push_back(read_pattern(item.string(), item));
    if (const auto name = patterns.back().exact(); name && !named.insert(*name).second) {
      item.reject(fmt::format("is a duplicate: {} is already listed", name->text()),
                  "list each table once");
    }
  }
  if (patterns.empty()) list.reject("is empty", "list at least one table, or remove the key");
  return patterns;
}

TableName read_table_name(std::string_view text, const Setting& blame) {
  auto name = read_pattern(text, blame).exact();
  if (!name) blame.reject("is a glob", "name one table");
  return std::move(*name);
}

TableName read_postgres_table_name(Setting name) {
  name.set_naming({});
  return read_table_name(name.string(), name);
}

std::map<TableName, const Setting*> read_by_table(const Setting* section) {
  std::map<TableName, const Setting*> settings;
  if (section == nullptr) return settings;
  for (const auto& [key, member] : section->leaves()) {
    if (!settings.emplace(read_table_name(key, *member), member).second)
      member->reject("is a duplicate", "remove one");
  }
  return settings;
}

std::string read_column_name(std::string_view text, const Setting& blame) {
  auto name = parse_identifier(text, blame.naming());
  if (!name) blame.reject("is not a column name", "put unusual names in double quotes");
  return std::move(*name);
}

NamePattern read_column_pattern(std::string_view text, const Setting& blame) {
  if (Regex::is_spelled_as_one(text)) return {std::string{text}, read_regex(text, blame)};
  return {read_column_name(text, blame)};
}

std::vector<NamePattern> read_column_patterns(const Setting& list) {
  std::vector<NamePattern> patterns;
  for (const Setting& item : nonempty_list(list))
    patterns.push_back(read_column_pattern(item.string(), item));
  return patterns;
}

std::vector<NamePattern> read_text_patterns(const Setting& list) {
  std::vector<NamePattern> patterns;
  for (const Setting& item : nonempty_list(list)) {
    NamePattern& pattern = patterns.emplace_back(item.string());
    if (Regex::is_spelled_as_one(pattern.name)) pattern.regex = read_regex(pattern.name, item);
  }
  return patterns;
}

}  // namespace tidemark
