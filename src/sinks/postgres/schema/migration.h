// The DDL that takes a table of the destination from the shape that its layout records to the
// source's present one. The sink runs it where it may alter the table, and prints it elsewhere.
#pragma once

#include <functional>

#include "sinks/postgres/schema/layout.h"
#include "sinks/postgres/target.h"

namespace tidemark::replica {

// How columns are declared at the destination.
class ColumnTypes {
 public:
  // A text that changes whenever the column's type does, and costs no query.
  [[nodiscard]] virtual std::string signature(const Table& shape, const Column& column) const = 0;
  [[nodiscard]] virtual std::string type(const Table& shape, const Column& column) const = 0;
  // What follows the type, such as the expression of a generated column.
  [[nodiscard]] virtual std::string generation(const Table& shape, const Column& column) const = 0;

 protected:
  ~ColumnTypes() = default;
};

class Migration {
 public:
  struct Setup {
    const Target& target;
    const Table& shape;
    const Layout& layout;
    const ColumnTypes& types;
    // The layout is of this very table of the source.
    bool follows_numbers = false;
    // A column missing from the shape was dropped at the source, and so is dropped here too.
    bool drops_columns = false;
    bool may_alter = false;
    // Its keys are copied with the rest of the schema.
    bool is_full_copy = false;
  };
  // What may become of the rows, which are stale wherever the source changed their values.
  enum class Rows : std::uint8_t { Cast, Cleared, Deleted };

  // Only reads.
  Migration(postgres::Connection& sql, const Setup& setup);

  // Whether the migration does more than add columns.
  [[nodiscard]] bool alters() const;
  [[nodiscard]] bool is_empty() const { return !alters() && adds_.empty(); }
  [[nodiscard]] bool adds_columns() const { return !adds_.empty(); }
  // See TableStatus.
  [[nodiscard]] const std::string& outdated_by() const { return outdated_by_; }
  // Such as "column a was renamed to b".
  [[nodiscard]] std::string summary() const;

  // The statements to run before rest(). Unlike those, they cannot fail because of the rows.
  [[nodiscard]] std::vector<std::string> renames() const;
  [[nodiscard]] const std::map<std::string, std::string>& new_names() const { return renames_; }
  [[nodiscard]] std::vector<std::string> rest(Rows rows) const;
  // The least destructive choice that the table's rows allow. Scans the table, so call it outside
  // any transaction.
  [[nodiscard]] Rows least_for_rows(postgres::Connection& sql) const;

 private:
  struct Retype {
    std::string name;
    std::string former_name;
    std::string type;
    // The server keeps every value without being told how.
    bool is_widening = false;
    bool is_key = false;
    bool has_default = false;
  };
  // By column of the shape: the destination's column that has its values, and the layout's word.
  using Holders = std::map<std::size_t, std::pair<std::string, const Layout::Copied*>>;

  Holders find_holders(const Setup& setup);
  void plan_column(const Setup& setup, std::size_t index, Holders& holders);
  void plan_type(const Setup& setup, std::size_t index, const std::string& holder,
                 const Layout::Copied* copied);
  void plan_key(postgres::Connection& sql, const Setup& setup, const Holders& holders);

  TableName table_;
  std::string only_;
  std::set<std::string> drops_;
  std::map<std::string, std::string> renames_;
  std::vector<std::string> adds_;
  std::vector<std::string> added_names_;
  std::vector<std::string> ungenerated_;
  std::vector<Retype> retypes_;
  std::string key_drop_;
  std::vector<std::string> key_statements_;
  // SQL for the new key's values in the rows as they are. Empty if one is a new column.
  std::vector<std::string> key_values_;
  bool must_check_key_ = false;
  std::string outdated_by_;
};

// The statements that give the target a unique index on the shape's key: on each leaf partition, if
// its partitioning allows no other.
std::vector<std::string> key_statements(postgres::Connection& sql, const Target& target,
                                        const Table& shape);
// Joins the statements into a script for a person to run.
std::string script_of(const std::vector<std::string>& statements);

}  // namespace tidemark::replica
