#include "sources/lookalikes/likeness.h"

#include <algorithm>
#include <array>
#include <span>

#include "core/text.h"

namespace tidemark {
namespace {

std::set<TableName> every_name_of(const Table& table) {
  std::set<TableName> names = table.other_names;
  names.insert(table.name);
  names.insert(table.ancestors.begin(), table.ancestors.end());
  return names;
}

bool has_name_so(const Table& table, const Table& original,
                 bool (*test)(const TableName&, const TableName&)) {
  const std::set<TableName> theirs = every_name_of(original);
  return std::ranges::any_of(every_name_of(table), [&](const TableName& name) {
    return std::ranges::any_of(theirs, [&](const TableName& other) { return test(name, other); });
  });
}

// What people and migration tools add to a name to make a copy's.
constexpr auto kCopyWords = std::to_array<std::string_view>(
    {"archive",  "archived", "backup",   "backups",  "bak",      "before",    "bk",
     "bkp",      "bkup",     "clone",    "copy",     "del",      "dump",      "export",
     "gho",      "ghost",    "legacy",   "lhmn",     "migrated", "migration", "new",
     "next",     "old",      "orig",     "original", "prev",     "previous",  "restore",
     "restored", "shadow",   "snapshot", "staging",  "temp",     "tmp"});
constexpr std::string_view kDigits = "0123456789";

std::vector<std::string> words_of(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == '-' || c == '.' || c == ' '; }, '_');
  const std::vector<std::string_view> words = split(text, '_');
  return {words.begin(), words.end()};
}

bool is_copy_word(std::string_view word) {
  return std::ranges::count(kCopyWords, word.substr(0, word.find_last_not_of(kDigits) + 1)) > 0;
}

// A number is a date or a version.
bool marks_a_copy(std::string_view word) {
  const std::string_view number = word.substr(word.size() > 1 && word.front() == 'v' ? 1 : 0);
  return is_copy_word(word) || number.find_first_not_of(kDigits) == std::string_view::npos;
}

// Whether `name` is `other` with nothing next to it but a copy's mark: users_backup, not
// users_roles.
bool is_marked_as_copy(const TableName& name, const TableName& other) {
  const std::string whole = ascii_lower(name.table);
  const std::string part = ascii_lower(other.table);
  for (std::size_t at = whole.find(part); at != std::string::npos; at = whole.find(part, at + 1)) {
    const std::vector<std::string> before = words_of(whole.substr(0, at));
    const std::vector<std::string> after = words_of(whole.substr(at + part.size()));
    if ((before.empty() || marks_a_copy(before.back())) &&
        (after.empty() || marks_a_copy(after.front())))
      return true;
  }
  return false;
}

// Such as users_ssn_backup or user_backup, for users.
bool has_word_of_copy(const TableName& name, const TableName& other) {
  TableName singular = other;
  if (singular.table.size() > 1 && singular.table.ends_with('s')) singular.table.pop_back();
  return (is_named_after(name, other) || is_named_after(name, singular)) &&
         std::ranges::any_of(words_of(ascii_lower(name.table)), is_copy_word);
}

bool goes_by(const Column& column, const std::string& name) {
  return column.name == name || column.identity.other_names.contains(name);
}

std::optional<std::size_t> counterpart(const Column& column, const Table& original) {
  if (const auto same = original.find(column.name)) return same;
  for (std::size_t i = 0; i < original.columns.size(); ++i) {
    if (goes_by(original.columns[i], column.name)) return i;
  }
  return std::nullopt;
}

// Unrelated tables have their keys and timestamps in common, so those are no evidence.
bool is_telling(const Table& table, std::size_t column) {
  const TypeKind kind = table.columns[column].type->kind;
  return kind != TypeKind::LocalTimestamp && kind != TypeKind::UtcTimestamp &&
         std::ranges::count(table.key, column) + std::ranges::count(table.declared_key, column) ==
             0;
}

// How far two tables' columns agree, by name.
struct Overlap {
  // Counts of telling columns.
  std::size_t shared = 0;
  std::size_t only_in_copy = 0;
  std::size_t only_in_original = 0;
  // The name of one shared telling column.
  std::string example;
  bool has_only_originals_columns = true;
  // The columns of one table are the first columns of the other.
  bool is_in_step = true;
};

Overlap overlap_of(const Table& table, const Table& original) {
  Overlap overlap;
  std::set<std::size_t> matched;
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    const std::optional<std::size_t> same = counterpart(table.columns[i], original);
    if (i < original.columns.size() && same != i) overlap.is_in_step = false;
    if (!same) {
      overlap.has_only_originals_columns = false;
      overlap.only_in_copy += is_telling(table, i) ? 1 : 0;
      continue;
    }
    matched.insert(*same);
    if (!is_telling(table, i) || !is_telling(original, *same)) continue;
    ++overlap.shared;
    overlap.example = ascii_lower(table.columns[i].name);
  }
  for (std::size_t i = 0; i < original.columns.size(); ++i)
    overlap.only_in_original += !matched.contains(i) && is_telling(original, i) ? 1 : 0;
  return overlap;
}

// Tags, roles and categories all have the same one column.
bool is_lookup_table(const Overlap& overlap) {
  return overlap.shared == 1 &&
         (overlap.example == "name" || overlap.example == "title" || overlap.example == "label");
}

bool is_copy_under_any_name(const Table& table, const Table& original, const Overlap& overlap) {
  if (overlap.has_only_originals_columns && table.columns.size() == original.columns.size())
    return overlap.shared > 0 && !is_lookup_table(overlap);
  const std::size_t apart = std::max(overlap.only_in_copy, overlap.only_in_original);
  return (overlap.is_in_step && overlap.shared >= 3) ||
         overlap.shared >= 4 * std::max<std::size_t>(apart, 1);
}

// A table with one telling column has no other to share once that is renamed.
bool is_narrow_shadow(const Table& table, const Table& original, const Overlap& overlap) {
  return overlap.only_in_copy == 1 && overlap.only_in_original == 1 &&
         table.columns.size() == original.columns.size() &&
         has_name_so(table, original, is_marked_as_copy);
}

bool is_copy_by_name(const Table& table, const Table& original, const Overlap& overlap) {
  if (has_name_so(table, original, is_marked_as_copy))
    return overlap.shared > 0 || overlap.has_only_originals_columns;
  if (overlap.shared > 0 && overlap.only_in_copy == 0 &&
      has_name_so(table, original, has_word_of_copy))
    return true;
  const auto [fewer, more] = std::minmax(overlap.only_in_copy, overlap.only_in_original);
  return overlap.shared >= 2 && (fewer == 0 || overlap.shared >= 2 * more) &&
         has_name_so(table, original, is_named_after);
}

void add_names(const Column& column, std::set<std::string>& names) {
  names.insert(column.name);
  names.insert(column.identity.other_names.begin(), column.identity.other_names.end());
}

// The original's columns from `first` on, up to the next one that the copy has too.
std::span<const Column> missing_from(std::size_t first, const Table& table, const Table& original) {
  const std::span<const Column> rest = std::span{original.columns}.subspan(first);
  return {rest.begin(), std::ranges::find_if(rest, [&](const Column& column) {
            return std::ranges::any_of(
                table.columns, [&](const Column& own) { return goes_by(column, own.name); });
          })};
}

// A rename keeps a column's place and kind. So between two columns that both tables have, the new
// ones pair off with the missing ones if they are as many. Added columns may follow at the end.
void add_renamed_columns(const Table& table, const Table& original, Original& found) {
  std::vector<const Column*> fresh;
  std::span<const Column> missing = missing_from(0, table, original);
  const auto pair_off = [&] {
    for (std::size_t i = 0; i < missing.size(); ++i) {
      if (missing[i].type->kind == fresh[i]->type->kind)
        add_names(missing[i], found.column_names[fresh[i]->name]);
    }
  };
  for (const Column& column : table.columns) {
    const std::optional<std::size_t> same = counterpart(column, original);
    if (!same) {
      fresh.push_back(&column);
      continue;
    }
    if (fresh.size() == missing.size()) pair_off();
    fresh.clear();
    missing = missing_from(*same + 1, table, original);
  }
  if (fresh.size() >= missing.size()) pair_off();
}

// The same name in another schema is more likely another table, unless that schema is for copies.
bool has_name_of_shadow(const TableName& name, const TableName& other) {
  if (name.table != other.table) return is_marked_as_copy(name, other);
  return name == other || has_name_of_copy(name, other);
}

// A migration may also move the column that it renames. So in a table whose name says that it is a
// copy, a new column may be any missing column of its kind.
void add_moved_columns(const Table& table, const Table& original, Original& found) {
  for (const Column& missing : original.columns) {
    if (std::ranges::any_of(table.columns,
                            [&](const Column& own) { return goes_by(missing, own.name); }))
      continue;
    for (const Column& fresh : table.columns) {
      if (!counterpart(fresh, original) && fresh.type->kind == missing.type->kind)
        add_names(missing, found.column_names[fresh.name]);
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

bool has_name_of_copy(const TableName& name, const TableName& other) {
  if (name.table.size() > other.table.size())
    return is_named_after(name, other) || is_marked_as_copy(name, other) ||
           has_word_of_copy(name, other);
  return name.table == other.table &&
         std::ranges::any_of(words_of(ascii_lower(name.schema)), is_copy_word);
}

bool looks_like_copy(const Table& table, const Table& original) {
  if (table.dialect == Dialect::MongoDb) return has_name_so(table, original, is_marked_as_copy);
  const Overlap overlap = overlap_of(table, original);
  if (overlap.shared == 0 && !overlap.has_only_originals_columns)
    return is_narrow_shadow(table, original, overlap);
  return is_copy_under_any_name(table, original, overlap) ||
         is_copy_by_name(table, original, overlap);
}

Original as_original(const Table& original) {
  Original found{original.name, every_name_of(original)};
  for (const Column& column : original.columns) {
    std::set<std::string> names;
    add_names(column, names);
    for (const std::string& name : names) add_names(column, found.column_names[name]);
  }
  return found;
}

Original as_original_of(const Table& table, const Table& original) {
  Original found = as_original(original);
  const Overlap overlap = overlap_of(table, original);
  if (overlap.shared > 0 || is_narrow_shadow(table, original, overlap))
    add_renamed_columns(table, original, found);
  if (overlap.shared > 0 && has_name_so(table, original, has_name_of_shadow))
    add_moved_columns(table, original, found);
  return found;
}

}  // namespace tidemark
