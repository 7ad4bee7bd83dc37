#include "sources/postgres/catalog/drift.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/names.h"
#include "sources/postgres/visibility.h"

namespace tidemark::postgres {
namespace {

class Comparison {
 public:
  Comparison(const TableLayout& before, TableLayout& now, const LayoutClues& clues)
      : before_{before}, now_{now}, clues_{clues} {}

  std::optional<Drift> of_columns() {
    for (const auto& [number, column] : now_.columns) {
      if (before_.columns.contains(number)) {
        compare_column(number);
      } else {
        judge_new_column(number);
      }
    }
    for (const auto& [number, column] : before_.columns) {
      if (now_.columns.contains(number)) continue;
      note({.reason = "has lost column " + display_identifier(column.name), .only_mirrors = true});
    }
    // Unread changes hold its values, and a later column of its name would be taken for it.
    if (before_.last_number != 0 && clues_.last_dropped > before_.last_number)
      note({.reason = "had another column for a while", .only_mirrors = true});
    if (before_.doubted_through < now_.doubted_through)
      note({.reason = "had a column withheld from some changes", .only_mirrors = true});
    return std::exchange(found_, std::nullopt);
  }

  std::optional<Drift> of_partitions() {
    const Xid truncate = truncate_of_all();
    for (auto& [oid, leaf] : now_.leaves) {
      const auto then = before_.leaves.find(oid);
      if (then != before_.leaves.end() && (then->second.attached_in != leaf.attached_in ||
                                           (then->second.path && then->second.path != leaf.path)))
        note({"has a partition that was detached and attached again", Removal::Everywhere});
      if (!clues_.leaves.contains(oid)) continue;
      const LayoutClues::Leaf& clue = clues_.leaves.at(oid);
      if (truncate != 0 && clue.stored_in == truncate) {
        leaf.doubted = clue.was_filled_at_once ? 0 : truncate;
        leaf.doubts_earlier = false;
      } else if (then == before_.leaves.end()) {
        judge_new_leaf(oid, clue, leaf);
      } else {
        judge_new_storage(then->second, clue, leaf);
      }
    }
    if (truncate != 0) now_.awaited_truncate = truncate;
    if (now_.awaited_truncate == clues_.truncated_in) now_.awaited_truncate = 0;
    if (std::ranges::any_of(before_.leaves,
                            [&](const auto& leaf) { return !now_.leaves.contains(leaf.first); }))
      note({"has lost a partition", Removal::Everywhere});
    return std::exchange(found_, std::nullopt);
  }

 private:
  void note(Drift drift) { found_ = worse(found_, std::move(drift)); }

  [[nodiscard]] bool has_new_storage() const {
    return std::ranges::any_of(
        clues_.leaves, [&](const auto& leaf) { return before_.leaves.contains(leaf.first); });
  }

  // Some leaf has new storage, and no row from before that transaction.
  [[nodiscard]] bool rewritten_since(Xid xid) const {
    return std::ranges::any_of(clues_.leaves, [&](const auto& entry) {
      const std::optional<Xid> oldest = entry.second.oldest_row;
      return before_.leaves.contains(entry.first) && oldest && !precedes(*oldest, xid);
    });
  }

  // A leaf that is new may have been rewritten since it was made.
  [[nodiscard]] bool may_be_rewritten() const {
    return has_new_storage() || std::ranges::any_of(clues_.leaves, [&](const auto& leaf) {
             return now_.leaves.at(leaf.first).filenode != leaf.first;
           });
  }

  void judge_new_column(int number) {
    const TableLayout::Attribute& column = now_.columns.at(number);
    const std::string what = "has a new column " + display_identifier(column.name);

    // A column that was there unpublished, as a generated one is, has its values.
    if (clues_.defaulted.contains(number) || number <= before_.last_number ||
        rewritten_since(column.altered_in)) {
      note({.reason = what + " with values in its old rows", .only_adds = true});
    } else if (may_be_rewritten()) {
      // VACUUM FULL writes a default into the rows, and then the catalog no longer shows it.
      note({.reason = what + " and was rewritten", .uncertain = true, .only_adds = true});
    }
  }

  void compare_column(int number) {
    const TableLayout::Attribute& then = before_.columns.at(number);
    const TableLayout::Attribute& column = now_.columns.at(number);
    const std::string name = display_identifier(column.name);
    const Removal removal = now_.key.contains(number) ? Removal::Everywhere : Removal::None;
    if (clues_.respelled.contains(number)) {
      note({.reason = fmt::format("has column {} of a type that was altered", name),
            .removal = removal,
            .rewritten = {number}});
    }
    if (clues_.maybe_respelled.contains(number)) {
      note({.reason = fmt::format("has column {} of a type that may have been altered", name),
            .uncertain = true});
    }
    if (then == column) return;
    if (rewritten_since(column.altered_in) ||
        (then.type != column.type && !clues_.textual.contains(number))) {
      note({.reason = "has new values in column " + name,
            .removal = removal,
            .rewritten = {number}});
    } else if (may_be_rewritten()) {
      note({.reason = "was rewritten, and had column " + name + " altered",
            .removal = removal,
            .uncertain = true,
            .rewritten = {number}});
    }
    if (then.name != column.name)
      note({.reason = "has a column renamed to " + name, .only_mirrors = true});
  }

  // The transaction that gave every known leaf new storage and left it no older row, or zero.
  [[nodiscard]] Xid truncate_of_all() const {
    std::set<Xid> xids;
    for (const Oid oid : before_.leaves | std::views::keys) {
      if (!clues_.leaves.contains(oid)) return 0;
      const LayoutClues::Leaf& clue = clues_.leaves.at(oid);
      if (clue.oldest_row && precedes(*clue.oldest_row, clue.stored_in)) return 0;
      xids.insert(clue.stored_in);
    }
    return xids.size() == 1 ? *xids.begin() : 0;
  }

  void judge_new_leaf(Oid oid, const LayoutClues::Leaf& clue, TableLayout::Leaf& leaf) {
    if (leaf.filenode != oid && clue.stored_in != leaf.attached_in)
      note({"has a new partition that was rewritten or truncated", Removal::Everywhere, false,
            true});
    const bool came_with_parent =
        clue.parent_attached_in != 0 &&
        (clues_.horizon == 0 || !precedes(clue.parent_attached_in, clues_.horizon));
    const bool began_empty = clue.is_born_partition && !came_with_parent;
    leaf.doubted = leaf.attached_in;
    leaf.doubts_earlier = !began_empty;
    if (began_empty || !clue.oldest_row) return;
    const bool has_only_later_rows = clue.is_small && clue.was_attached_first &&
                                     !came_with_parent &&
                                     precedes(leaf.attached_in, *clue.oldest_row);
    if (!has_only_later_rows) {
      note({.reason = "has a partition that was attached with rows", .only_adds = true});
    } else if (clue.may_be_updated && (clue.has_toast_values || now_.key.empty())) {
      // Updates may have replaced every row that it came with. They bring a row to a sink that
      // lacks it, but not its TOAST values, and only by its key.
      note({.reason = "has a partition that may have been attached with rows",
            .uncertain = true,
            .only_adds = true});
    } else if (clues_.misses_attached_leaves) {
      note({.reason = "has a partition whose changes may not have been sent", .uncertain = true});
    } else {
      leaf.awaited_writer = *clue.oldest_row;
    }
  }

  // VACUUM FULL keeps the rows, and so would hide a TRUNCATE before it.
  void judge_new_storage(const TableLayout::Leaf& then, const LayoutClues::Leaf& clue,
                         TableLayout::Leaf& leaf) {
    if (clue.oldest_row && precedes(*clue.oldest_row, clues_.horizon)) return;
    if (!clue.oldest_row && !then.had_rows && clue.was_never_written) {
      leaf.doubted = clue.stored_in;
      leaf.doubts_earlier = true;
      return;
    }
    const bool has_kept_rows = clue.oldest_row && precedes(*clue.oldest_row, clue.stored_in);
    note({.reason = has_kept_rows ? "has a partition that was rewritten"
                                  : "has a partition that was truncated",
          .removal = Removal::Everywhere,
          .uncertain = has_kept_rows || (!clue.uncounted && !then.had_rows)});
  }

  const TableLayout& before_;
  TableLayout& now_;
  const LayoutClues& clues_;
  std::optional<Drift> found_;
};

bool has_same_columns(const TableLayout& before, const TableLayout& now) {
  return std::ranges::equal(before.columns, now.columns, [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.name == b.second.name && a.second.type == b.second.type;
  });
}

void carry_over(const TableLayout& before, TableLayout& now, Lsn noticed) {
  now.former_columns = has_same_columns(before, now) ? before.former_columns : before.columns;
  now.tree_changed_at = before.tree_changed_at;
  now.awaited_truncate = before.awaited_truncate;
  // After a restore, positions come again.
  for (const auto mark :
       {&TableLayout::values_mended_at, &TableLayout::rows_mended_at,
        &TableLayout::logged_values_mended_at, &TableLayout::logged_rows_mended_at})
    now.*mark = std::min(before.*mark, noticed);
  for (auto& [oid, leaf] : now.leaves) {
    const auto then = before.leaves.find(oid);
    if (then == before.leaves.end()) continue;
    leaf.doubted = then->second.doubted;
    leaf.doubts_earlier = then->second.doubts_earlier;
    leaf.awaited_writer = then->second.awaited_writer;
  }
}

}  // namespace

std::optional<Drift> find_drift(const TableLayout& before, TableLayout& now,
                                const LayoutClues& clues, Lsn noticed) {
  carry_over(before, now, noticed);
  Comparison comparison{before, now, clues};
  std::optional<Drift> found = comparison.of_columns();
  if (before.key != now.key) found = worse(Drift{"has another key", Removal::Truncate}, found);
  if (!clues.partitioned) return found;
  const std::optional<Drift> of_tree = comparison.of_partitions();
  if (of_tree || !clues.leaves.empty()) now.tree_changed_at = noticed;
  // ALTER TABLE gives every leaf new storage too, and one reading of the table can serve for both.
  if (found && !found->only_mirrors && now.awaited_truncate != 0)
    found->removal = std::max(found->removal, Removal::Everywhere);
  return worse(found, of_tree);
}

}  // namespace tidemark::postgres
