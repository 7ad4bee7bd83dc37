#include "sources/lookalikes/likeness.h"

#include <algorithm>

#include "core/text.h"

namespace tidemark {
namespace {

std::set<TableName> every_name_of(const Table& table) {
  std::set<TableName> names = table.other_names;
  names.insert(table.name);
  names.insert(table.ancestors.begin(), table.ancestors.end());
  return names;
}

bool is_kin_by_name(const Table& table, const Table& original) {
  const std::set<TableName> theirs = every_name_of(original);
  return std::ranges::any_of(every_name_of(table), [&](const TableName& name) {
    return std::ranges::any_of(theirs,
                               [&](const TableName& other) { return is_named_after(name, other); });
  });
}

bool goes_by(const Column& column, const std::string& name) {
  return column.name == name || column.identity.other_names.contains(name);
}

bool has_counterpart(const Column& column, const Table& original) {
  return std::ranges::any_of(original.columns,
                             [&](const Column& other) { return goes_by(other, column.name); });
}

// Between two columns that both tables have, each that only the copy has may be any of its type
// that only the original has.
void add_renamed_columns(const Table& table, const Table& original, Original& found) {
  std::vector<const Column*> missing;
  const auto collect_missing_from = [&](auto column) {
    missing.clear();
    for (; column != original.columns.end(); ++column) {
      const auto is_it = [&](const Column& own) { return goes_by(*column, own.name); };
      if (std::ranges::any_of(table.columns, is_it)) break;
      missing.push_back(&*column);
    }
  };
  collect_missing_from(original.columns.begin());
  for (const Column& column : table.columns) {
    const auto same = std::ranges::find_if(
        original.columns, [&](const Column& other) { return goes_by(other, column.name); });
    if (same != original.columns.end()) {
      collect_missing_from(same + 1);
      continue;
    }
    for (const Column* const lost : missing) {
      if (lost->type->kind != column.type->kind) continue;
      std::set<std::string>& names = found.column_names[column.name];
      names.insert(lost->name);
      names.insert(lost->identity.other_names.begin(), lost->identity.other_names.end());
    }
  }
}

}  // namespace

bool is_named_after(const TableName& name, const TableName& other) {
  const std::string whole = ascii_lower(name.table);
  const std::string part = ascii_lower(other.table);
  const auto has_letter_at = [&](std::size_t place) {
    return place < whole.size() && whole[place] >= 'a' && whole[place] <= 'z';
  };
  for (std::size_t at = whole.find(part); at != std::string::npos; at = whole.find(part, at + 1)) {
    if ((at == 0 || !has_letter_at(at - 1)) && !has_letter_at(at + part.size())) return true;
  }
  return false;
}

bool looks_like_copy(const Table& table, const Table& original) {
  if (table.dialect == Dialect::MongoDb) return is_kin_by_name(table, original);
  const auto shared = std::ranges::count_if(
      table.columns, [&](const Column& column) { return has_counterpart(column, original); });
  const auto fewer = std::min(std::ssize(table.columns), std::ssize(original.columns));
  return shared > 0 &&
         (shared >= fewer || (2 * shared >= fewer && is_kin_by_name(table, original)));
}

Original as_original_of(const Table& table, const Table& original) {
  Original found{original.name, every_name_of(original)};
  for (const Column& column : original.columns) {
    if (column.identity.other_names.empty()) continue;
    std::set<std::string> names = column.identity.other_names;
    names.insert(column.name);
    for (const std::string& name : names)
      found.column_names[name].insert(names.begin(), names.end());
  }
  if (is_kin_by_name(table, original)) add_renamed_columns(table, original, found);
  return found;
}

}  // namespace tidemark
