// MySQL gives tables and columns no lasting numbers, so this does. It follows every name through
// the binlog's DDL, and remembers when each was given up. A change names its table and its columns
// as they were then; each is what gave that name up next, or else what has it now.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "core/drift.h"
#include "sources/mysql/catalog/catalog.h"
#include "sources/mysql/sql/effects.h"

namespace tidemark::mysql {

struct KnownColumn {
  int number = 0;
  // The column as the catalog last had it. One that the catalog has yet to show has only its name.
  CatalogColumn described;
  std::set<std::string> names;
};

struct KnownTable {
  Oid relation = 0;
  TableName name;
  std::set<TableName> names;
  std::vector<KnownColumn> columns;
  // The names of each dropped column, by number.
  std::map<int, std::set<std::string>> lost_names;
  std::vector<int> key;
  int last_number = 0;
  bool is_dropped = false;
  // The name that sinks last got it under, if any.
  std::optional<TableName> followed_as;
  // The offset at which the table was found to have lost `followed_as`.
  std::optional<Lsn> gone_at;
  // The names that sinks got it under before that one, each with where it was found to have lost
  // it, until no lane needs the changes from before.
  std::map<TableName, Lsn> followed_before;
  // Each change to another table that foreign keys passed on to it unlogged, in words.
  std::set<std::string> cascades;
  // Sinks have been told to read the table again after every change below this.
  Lsn mended_at;

  // Null if there is none. Columns' names have no case.
  [[nodiscard]] const KnownColumn* column_named(std::string_view column) const;
  [[nodiscard]] const KnownColumn* column_numbered(int number) const;
  [[nodiscard]] ColumnIdentity identity_of(const std::string& column, int number) const;
};

// One transaction took a name from a table, or from some of its columns.
struct NameFreed {
  Lsn at;
  Oid relation = 0;
  std::optional<TableName> table;
  // In lower case, with their numbers.
  std::map<std::string, int> columns;
};

struct Ledger {
  // What statements have done to one table.
  struct News {
    std::optional<Drift> drift;
    // How often each column was redefined, by column number.
    std::map<int, int> redefinitions;
    bool has_added_cascade = false;
    bool has_dropped_constraint = false;
  };

  // Null if there is none. A dropped table has no name.
  [[nodiscard]] const KnownTable* table_named(const TableName& name) const;
  // Resolve the names in a change that committed at `at`. They give null and zero for unknown
  // names.
  [[nodiscard]] const KnownTable* table_that_had(const TableName& name, Lsn at) const;
  [[nodiscard]] int column_that_had(const KnownTable& table, const std::string& column,
                                    Lsn at) const;

  // Whether sinks got some table under that name, and it was found to have lost it after `at`.
  [[nodiscard]] bool was_given_up_after(const TableName& name, Lsn at) const;

  // The effects must come in the binlog's order.
  void enter(const Effect& effect, Lsn at, std::map<Oid, News>& news);
  // The catalog must show all that has been entered, and nothing later.
  KnownTable& enter(const CatalogTable& table, const std::map<Oid, News>& news);
  // Records the columns at `at` of a table that the catalog has never shown.
  void enter_columns(KnownTable& table, const std::vector<std::string>& columns,
                     const std::vector<std::size_t>& key, Lsn at) const;
  // Marks the table as dropped, and frees its name.
  void drop(KnownTable& table, Lsn at);
  // Forgets what no change from `oldest_needed` on can refer to, and no rule can.
  void forget_before(Lsn oldest_needed);

  // The tables that have had another name, or have a column that has.
  [[nodiscard]] std::vector<KnownTable> renamed_tables() const;
  // Takes over the names in an earlier pipeline's renamed_tables(). Call it once the statements
  // have been entered, since that pipeline may have entered some of them too.
  void recall(const std::vector<KnownTable>& renamed);

  std::map<Oid, KnownTable> tables;
  std::vector<NameFreed> freed;
  Oid last_relation = 0;

 private:
  KnownTable& table_for(const TableName& name);
  void alter(const Alteration& alteration, Lsn at, std::map<Oid, News>& news);
  void inherit_names(KnownTable& table);
};

}  // namespace tidemark::mysql
