#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/event.h"

namespace tidemark::postgres {

// What the catalog says of a table, as far as a change to it can alter rows without a word in the
// WAL.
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
    // By the planner's count.
    bool had_rows = false;
    Xid attached_in = 0;

    friend bool operator==(const Leaf&, const Leaf&) = default;
  };

  Oid oid = 0;
  // The published ones, by number.
  std::map<int, Attribute> columns;
  std::set<int> key;
  std::map<Oid, Leaf> leaves;
  // See TablePast.
  Lsn doubted_through;

  // These describe it once the catalog no longer does. See Table and SurveyedTable. A state of
  // format 1 lacks them.
  std::optional<std::vector<TableName>> ancestors;
  std::vector<int> declared_key;
  std::set<int> not_null;
  bool logs_whole_rows = false;
  std::optional<Lsn> gone_at;
  // The tables that it has replaced under its name, each with where that was noticed, until no lane
  // needs their changes.
  std::map<Oid, Lsn> predecessors;

  friend bool operator==(const TableLayout&, const TableLayout&) = default;
};

// What tells one cause of a changed layout from another. It is not kept.
struct LayoutClues {
  // For a leaf that is new or has new storage.
  struct Leaf {
    // Who wrote the oldest of its first rows. A rewrite by VACUUM keeps that, and one by ALTER does
    // not. Nothing if it is empty.
    std::optional<Xid> oldest_row;
    Xid stored_in = 0;
    Xid attached_in = 0;
    // As after TRUNCATE, and never after VACUUM.
    bool uncounted = false;
  };

  bool partitioned = false;
  // Columns that old rows lack, and read a default for.
  std::set<int> defaulted;
  std::set<int> textual;
  std::map<Oid, Leaf> leaves;
};

}  // namespace tidemark::postgres
