// Every name that a table and its columns have been seen under, by OID and attribute number.
//
// A Relation message lists a table's columns as they were at the change: their names, in the order
// of their numbers, but not the numbers. Names prove nothing, since two columns can trade them and
// trade back between two looks at the catalog. Three things do:
//
//   - A pg_attribute row that is the same before and after the change had that name at the change.
//   - Numbers only rise, so a column that exists now and existed before the change is in the list.
//   - A column that exists now is in the list if any column with a higher number is.
//
// identify() finds every way to lay the list over the numbers that these allow. Where several
// remain, a column counts as each that it may be.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/event.h"

namespace tidemark::postgres {

// What the catalog said of some tables at one moment. A partition comes with all above it.
struct CatalogLook {
  struct Attribute {
    int number = 0;
    std::string name;
    // The transaction that last wrote its catalog row.
    Xid version = 0;
    // That row is older than any change that the slot can still give.
    bool predates_slot = false;
    bool dropped = false;
    // The column is not generated, and no column list can leave it out.
    bool is_surely_sent = true;
    // The column's type if it is in the primary key, or else zero.
    Oid key_type = 0;
  };
  struct Relation {
    TableName name;
    Oid parent = 0;
    std::vector<Attribute> attributes;
  };

  // A change that commits beyond this was written under these definitions, or later ones.
  Lsn at;
  std::map<Oid, Relation> tables;
};

struct ColumnPast {
  // The latest name in the catalog. Empty if the column was dropped before it was ever seen.
  std::string name;
  std::set<std::string> names;
  bool dropped = false;
  Oid key_type = 0;
  // Changes that commit beyond `version_since` were written under this catalog row.
  Xid version = 0;
  Lsn version_since;
  // Changes that commit beyond this hold the column, until it is dropped.
  std::optional<Lsn> sent_since;

  friend bool operator==(const ColumnPast&, const ColumnPast&) = default;
};

struct TablePast {
  TableName name;
  // Every name that the table has had, and those of the tables that it has been a partition of.
  std::set<TableName> names;
  Oid parent = 0;
  // The table has been seen while it was not a partition.
  bool has_stood_alone = false;
  // Changes that commit up to here may have had a column withheld.
  Lsn doubted_through;
  // Where the WAL stood when the table was first missed.
  std::optional<Lsn> gone_at;
  std::map<int, ColumnPast> columns;

  // The number of the column that has this name now, or zero.
  [[nodiscard]] int number_of(std::string_view column) const;
  // The identity of a column that is named `column`, and has one of these numbers.
  [[nodiscard]] ColumnIdentity identity_of(const std::string& column,
                                           const std::set<int>& numbers) const;
  friend bool operator==(const TablePast&, const TablePast&) = default;
};

struct SentColumn {
  std::string name;
  Oid type = 0;
};

struct ColumnHistory {
  struct Identified {
    // For each column sent, the numbers that it may have.
    std::vector<std::set<int>> numbers;
    // A column that still exists went by a name that no look had shown.
    bool has_new_name = false;
    // If some column is uncertain: a change that commits beyond this will not be.
    std::optional<Lsn> certain_after;
  };

  // Merges a look into the history. Each table of `asked` that the look lacks has been dropped.
  void take(const CatalogLook& look, const std::vector<Oid>& asked);
  // The rows of a table that was attached go by its root's name, so the root takes on its past.
  void share_with_root(Oid partition, Oid root);
  // Passes the root's names to a table that only the stream may have shown to be its partition.
  // Returns whether the partition gained a name.
  bool share_with_partition(Oid root, Oid partition);
  // Identifies the columns of a change by `writer` that committed at `commit`, and remembers the
  // names that they were sent with. Call after a look that shows the commit.
  Identified identify(Oid oid, std::span<const SentColumn> sent, Xid writer, Lsn commit);

  // The database that these OIDs belong to. On another server, tables inherit by name.
  std::string database;
  std::map<Oid, TablePast> tables;
};

}  // namespace tidemark::postgres
