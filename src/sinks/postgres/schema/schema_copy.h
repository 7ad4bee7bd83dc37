// For `create_tables = "full"`: makes at the destination what the source's definitions have and its
// own lack. The two are read by the same queries, and matched by name.
//
// A table gets its columns, defaults and key before its rows, and the rest once they are all there.
// The source's definitions may be ahead of the rows, so a constraint that cannot be added yet is
// tried again later, and one that refuses a row is dropped until then. Only what a table's layout
// or MadeObjects lists is ever altered or dropped. Every call is within a transaction.
#pragma once

#include "core/definitions.h"
#include "core/problem.h"
#include "sinks/postgres/schema/made_objects.h"
#include "sinks/postgres/schema/migration.h"

namespace tidemark::replica {

class SchemaCopy {
 public:
  using Kind = Definition::Kind;

  // Whether some table's layout lists the object of that name.
  using IsCopied = std::function<bool(const std::string&)>;

  SchemaCopy(postgres::Connection& sql, Definitions source, const TableName& progress_table,
             IsCopied is_copied);

  [[nodiscard]] const Definitions& source() const { return source_; }
  // Read when it is first needed after forget_destination().
  const Definitions& destination();
  void forget_destination() { here_.reset(); }
  // Null if the source has no such column, as for a document or one that a rule renames.
  [[nodiscard]] const Definition* find(const TableName& table, Kind kind,
                                       const std::string& column) const;
  // The clause of a generated column, or empty.
  [[nodiscard]] std::string generation(const TableName& table, const std::string& column) const;

  // Creates the objects that belong to no table, of the kinds from `first` to `last`.
  void make_common(Kind first, Kind last);
  // Creates the table without its key, which make_key() adds.
  void create_table(const Table& shape, const ColumnTypes& types);
  // Drops the table's copied objects that the source has lost or changed, or with `all` every one
  // but the key. True if any was dropped.
  bool drop_copied(const Table& shape, Layout& layout, bool all);
  // Creates the table's missing objects of those kinds. `is_new` says that it has none yet. True if
  // any was created.
  bool make_missing(const Table& shape, Layout& layout, Kind first, Kind last, bool is_new = false);
  // Creates the key of a table that lacks a unique index on it. Returns the error if the table's
  // rows violate it.
  std::optional<postgres::SqlError> make_key(const Table& shape, Layout& layout, bool is_new);

  // Drops an object, with its dependents if all of those were copied too. False if it stays.
  bool drop(const std::string& name, const std::string& statement);
  [[nodiscard]] const MadeObjects& common() const { return common_; }

  // Why each could not be made when that was last tried, by name.
  [[nodiscard]] const std::map<std::string, Problem>& failures() const { return failures_; }
  // The names of all that it has made.
  [[nodiscard]] const std::vector<std::string>& made() const { return made_; }

 private:
  struct Indexed {
    Definitions all;
    std::map<std::string, const Definition*> by_name;
  };

  [[nodiscard]] const std::vector<const Definition*>& parts_of(const TableName& table) const;
  const Definition* at_destination(const std::string& name);
  std::optional<postgres::SqlError> make(const Definition& object);
  void drop_lost_common(Kind first, Kind last);
  bool is_due(const Definition& common);
  bool make_or_replace(const Definition& common);

  postgres::Connection& sql_;
  Definitions source_;
  MadeObjects common_;
  IsCopied is_copied_;
  std::map<TableName, std::vector<const Definition*>> by_table_;
  std::unique_ptr<Indexed> here_;
  std::map<std::string, Problem> failures_;
  std::vector<std::string> made_;
  bool has_lost_dependents_ = false;
};

// The names of a table's objects have its own in them, and those of its columns.
void rename_objects(postgres::Connection& sql, Layout& layout, const TableName& from,
                    const TableName& to,
                    const std::map<std::string, std::string>& new_column_names);

}  // namespace tidemark::replica
