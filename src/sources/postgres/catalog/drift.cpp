#include "sources/postgres/catalog/drift.h"

#include <algorithm>

#include "core/names.h"
#include "sources/postgres/visibility.h"

namespace tidemark::postgres {
namespace {

// Some leaf has new storage, and no row from before that transaction.
bool rewritten_since(Xid xid, const TableLayout& before, const LayoutClues& clues) {
  return std::ranges::any_of(clues.leaves, [&](const auto& entry) {
    const std::optional<Xid> oldest = entry.second.oldest_row;
    return before.leaves.contains(entry.first) && oldest && !precedes(*oldest, xid);
  });
}

// Rows that a rewrite made can be older than the last change to the column that caused it.
bool rewritten_at_all(const TableLayout& before, const LayoutClues& clues) {
  Xid last_known = 0;
  for (const auto& [number, column] : before.columns) {
    if (precedes(last_known, column.altered_in)) last_known = column.altered_in;
  }
  return rewritten_since(last_known, before, clues);
}

std::optional<Drift> column_drift(int number, const TableLayout& before, const TableLayout& now,
                                  const LayoutClues& clues) {
  const TableLayout::Attribute& column = now.columns.at(number);
  const std::string name = display_identifier(column.name);
  const auto then = before.columns.find(number);
  if (then == before.columns.end()) {
    if (clues.defaulted.contains(number) || rewritten_since(column.altered_in, before, clues)) {
      return Drift{"has a new column " + name + " with values in its old rows"};
    }
    // VACUUM FULL writes a default into the rows, and then the catalog no longer shows it.
    const bool may_have_been_vacuumed = std::ranges::any_of(
        clues.leaves, [&](const auto& leaf) { return leaf.second.stored_in == column.altered_in; });
    if (!may_have_been_vacuumed && !rewritten_at_all(before, clues)) return std::nullopt;
    return Drift{.reason = "has a new column " + name + " and was rewritten", .uncertain = true};
  }
  if (then->second == column) return std::nullopt;
  if (rewritten_since(column.altered_in, before, clues) ||
      (then->second.type != column.type && !clues.textual.contains(number))) {
    return Drift{"has new values in column " + name,
                 now.key.contains(number) ? Removal::Everywhere : Removal::None};
  }
  if (rewritten_at_all(before, clues)) {
    return Drift{.reason = "was rewritten, and had column " + name + " altered",
                 .removal = now.key.contains(number) ? Removal::Everywhere : Removal::None,
                 .uncertain = true};
  }
  if (then->second.name == column.name) return std::nullopt;
  return Drift{.reason = "has a column renamed to " + name, .only_mirrors = true};
}

std::optional<Drift> partition_drift(Oid oid, const LayoutClues::Leaf& leaf,
                                     const TableLayout& before, const LayoutClues& clues) {
  const auto then = before.leaves.find(oid);
  if (then == before.leaves.end()) {
    if (!leaf.oldest_row || precedes(leaf.attached_in, *leaf.oldest_row)) return std::nullopt;
    return Drift{"has a partition that was attached with rows"};
  }
  const bool kept_rows = leaf.oldest_row && precedes(*leaf.oldest_row, leaf.stored_in);
  if (!leaf.uncounted && kept_rows) return std::nullopt;
  // Truncating the whole table is in the stream, and looks the same as truncating each partition.
  const bool all_changed = std::ranges::all_of(
      before.leaves, [&](const auto& other) { return clues.leaves.contains(other.first); });
  return Drift{.reason = "has a partition that was truncated",
               .removal = Removal::Everywhere,
               .uncertain = all_changed || (!leaf.uncounted && !then->second.had_rows)};
}

}  // namespace

std::optional<Drift> find_drift(const TableLayout& before, const TableLayout& now,
                                const LayoutClues& clues) {
  if (before.oid != now.oid) return std::nullopt;
  if (before.key != now.key) return Drift{"has another key", Removal::Truncate};
  std::optional<Drift> found;
  for (const auto& column : now.columns)
    found = worse(found, column_drift(column.first, before, now, clues));
  for (const auto& [number, column] : before.columns) {
    if (now.columns.contains(number)) continue;
    found = worse(found, Drift{.reason = "has lost column " + display_identifier(column.name),
                               .only_mirrors = true});
  }
  if (before.doubted_through < now.doubted_through) {
    found = worse(found,
                  Drift{.reason = "had a column withheld from some changes", .only_mirrors = true});
  }
  if (!clues.partitioned) return found;
  for (const auto& [oid, leaf] : now.leaves) {
    if (!before.leaves.contains(oid) || before.leaves.at(oid).attached_in == leaf.attached_in)
      continue;
    found = worse(
        found, Drift{"has a partition that was detached and attached again", Removal::Everywhere});
  }
  for (const auto& [oid, leaf] : clues.leaves)
    found = worse(found, partition_drift(oid, leaf, before, clues));
  if (std::ranges::any_of(before.leaves,
                          [&](const auto& leaf) { return !now.leaves.contains(leaf.first); })) {
    found = worse(found, Drift{"has lost a partition", Removal::Everywhere});
  }
  return found;
}

}  // namespace tidemark::postgres
