#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/drift.h"
#include "core/event.h"

namespace tidemark::postgres {

// The catalog facts about a table by which DDL can alter rows without logging row changes.
struct TableLayout {
  struct Attribute {
    std::string name;
    Oid type = 0;
    // The transaction that last wrote its catalog row.
    Xid altered_in = 0;

    friend bool operator==(const Attribute&, const Attribute&) = default;
  };

  struct Leaf {
    Oid filenode = 0;
    // Whether pg_class.reltuples was positive.
    bool had_rows = false;
    Xid attached_in = 0;
    // The sum of the transactions that attached the tables between it and the root. Unknown in a
    // state of format 1.
    std::optional<std::uint64_t> path;
    // A change to the leaf by this transaction may have been undone by a TRUNCATE that the stream
    // omits and that kept the filenode. With `doubts_earlier`, so may any earlier one. Zero for
    // none.
    Xid doubted = 0;
    bool doubts_earlier = false;
    // It was attached, and this transaction with a later id wrote its oldest row. Ids do not tell
    // who committed first. So unless the stream shows that write before `tree_changed_at`, the leaf
    // came with rows. Zero for none.
    Xid awaited_writer = 0;

    friend bool operator==(const Leaf&, const Leaf&) = default;
  };

  Oid oid = 0;
  // The published columns, by attribute number.
  std::map<int, Attribute> columns;
  std::set<int> key;
  std::map<Oid, Leaf> leaves;
  // See TablePast.
  Lsn doubted_through;

  // The next five fields describe the table once the catalog no longer does. See Table and
  // SurveyedTable. A state of format 1 lacks them.
  std::optional<std::vector<TableName>> ancestors;
  std::vector<int> declared_key;
  std::set<int> not_null;
  bool logs_whole_rows = false;
  std::optional<Lsn> gone_at;
  // The tables that it has replaced under its name, each with where that was noticed, until no lane
  // needs their changes.
  std::map<Oid, Lsn> predecessors;

  // The highest number that a column has had, dropped or not. Zero in a state of format 1.
  int last_number = 0;
  // The columns before they last changed, for telling whose values an unread change has.
  std::map<int, Attribute> former_columns;
  // The leaves' doubts are about changes below this.
  Lsn tree_changed_at;
  // Every leaf got new storage in that transaction. Unless the stream shows it to be a TRUNCATE of
  // the whole table before `tree_changed_at`, the leaves were truncated without a word.
  Xid awaited_truncate = 0;
  // Mirrors have been told to read the table again after every change below the first, and to drop
  // rows that it lacks after every change below the second.
  Lsn values_mended_at;
  Lsn rows_mended_at;
  // The same for logs, which some drifts leave out.
  Lsn logged_values_mended_at;
  Lsn logged_rows_mended_at;

  [[nodiscard]] Lsn mended_at(const Drift& drift) const {
    if (drift.only_mirrors)
      return drift.removal == Removal::None ? values_mended_at : rows_mended_at;
    return drift.removal == Removal::None ? logged_values_mended_at : logged_rows_mended_at;
  }

  friend bool operator==(const TableLayout&, const TableLayout&) = default;
};

// The catalog rows that say how a user's type spells its values, each as its id and its writer's.
using TypeParts = std::set<std::string>;

// What tells one cause of a changed layout from another. It is not kept.
struct LayoutClues {
  // For a leaf that is new or has new storage.
  struct Leaf {
    // Who wrote the oldest of its first rows. A rewrite by VACUUM keeps that, and one by ALTER does
    // not. Nothing if it is empty.
    std::optional<Xid> oldest_row;
    // The sample covered all of the leaf's rows.
    bool is_small = false;
    // The statistics count an update, or cannot tell, or the leaf's first row is no longer there.
    bool may_be_updated = false;
    bool has_toast_values = false;
    // That row came from the very next command after the one that gave it its storage.
    bool was_filled_at_once = false;
    Xid stored_in = 0;
    // pg_class.reltuples is unknown, as after TRUNCATE and never after VACUUM.
    bool uncounted = false;
    // The leaf has had no insert, by the server's statistics and by what this process has streamed.
    bool was_never_written = false;
    // The leaf was made by CREATE TABLE ... PARTITION OF, and so was empty then.
    bool is_born_partition = false;
    // The transaction that attached the leaf wrote nothing before that.
    bool was_attached_first = false;
    // The latest ATTACH PARTITION of a table above it, or zero. Transaction ids do not tell whether
    // that came before its own.
    Xid parent_attached_in = 0;
  };

  bool partitioned = false;
  // Columns that old rows lack, and read a default for.
  std::set<int> defaulted;
  std::set<int> textual;
  // The highest number of a dropped column.
  int last_dropped = 0;
  // Columns whose type has a renamed label, or other fields.
  std::set<int> respelled;
  // Columns whose type has a field that was altered, perhaps only for a while.
  std::set<int> maybe_respelled;
  std::map<Oid, Leaf> leaves;
  // Every transaction below this had ended when the leaves last had their former storage.
  Xid horizon = 0;
  // The stream has shown a TRUNCATE of the whole table by this transaction.
  Xid truncated_in = 0;
  // PostgreSQL 14 keeps its first answer to whether a table is published, for a whole session.
  bool misses_attached_leaves = false;
};

}  // namespace tidemark::postgres
