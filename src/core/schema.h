#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/names.h"

namespace tidemark {

using Oid = std::uint32_t;

// A table's index in one survey's list.
using TableId = std::size_t;

// The kind of server that a source is.
enum class Dialect : std::uint8_t { Postgres, MySql, MariaDb, MongoDb };

constexpr bool has_binlog(Dialect dialect) {
  return dialect == Dialect::MySql || dialect == Dialect::MariaDb;
}

// How to read a value's text. A domain has its base type's kind.
enum class TypeKind : std::uint8_t {
  Text,
  Bool,
  Integer,
  Float,
  Numeric,
  Json,
  Bytea,
  Date,
  Time,
  LocalTimestamp,
  UtcTimestamp,
  Interval,
  Array,
};

constexpr bool has_day(TypeKind kind) {
  return kind == TypeKind::Date || kind == TypeKind::LocalTimestamp ||
         kind == TypeKind::UtcTimestamp;
}

// A type whose values list their fields by position, and so say nothing of their names.
struct Composite {
  struct Field {
    std::string name;
    // In SQL, with its length or its digits.
    std::string type;
    // See Type::composite.
    std::shared_ptr<const Composite> composite;
  };

  // In SQL, with its schema.
  std::string name;
  // Zero unless it is that table's row type.
  Oid table = 0;
  std::vector<Field> fields;
};

struct Type {
  TypeKind kind = TypeKind::Text;
  std::string name;
  // Arrays only.
  std::shared_ptr<const Type> element;
  char delimiter = ',';
  // pg_type.typname, such as int4 or hstore. Empty for a type that a user defined.
  std::string standard_name;
  // Enums only, in their order.
  std::optional<std::vector<std::string>> labels;
  bool is_domain = false;
  // A domain's own, such as the 8 and 2 of numeric(8, 2).
  std::int32_t domain_modifier = -1;
  // The names above are PostgreSQL's. Another source's own for it, such as "int unsigned".
  std::string source_name;
  // What is left once arrays, domains and ranges are taken off, if that is one. It is the catalog's
  // word, and the journal does not keep it.
  std::shared_ptr<const Composite> composite;
};

// The Type::source_name of a MongoDB document, whose text is Extended JSON.
inline constexpr std::string_view kBson = "bson";

// Which of a table's columns this is, whatever it is called. Known only where Table::oid is.
struct ColumnIdentity {
  // Its attribute number. Zero if it has been dropped, or is not known.
  int number = 0;
  // It may be any of several columns, and the names are those of all of them.
  bool is_uncertain = false;
  // Its earlier and later names.
  std::set<std::string> other_names;
  // Those of its names that another column of the table has had too. Only if it has other names.
  std::set<std::string> shared_names;

  friend bool operator==(const ColumnIdentity&, const ColumnIdentity&) = default;
};

struct Column {
  std::string name;
  std::shared_ptr<const Type> type;
  std::int32_t type_modifier = -1;
  // These two are the catalog's word, which may be later than the change.
  bool nullable = true;
  std::optional<std::string> default_sql;
  // Excluded from rows, but still a part of the key.
  bool key_only = false;
  ColumnIdentity identity;
  // The source's own, which a rename keeps. Zero in a document. For a change that is older than the
  // survey it is the likeliest, or zero, and the table is then mended.
  int number = 0;
  // By the catalog's word, the source computes it.
  bool is_generated = false;

  friend bool operator==(const Column&, const Column&) = default;
};

// A table with hidden columns, as it was when another appeared that looks like a copy of it.
struct Original {
  TableName name;
  // With its earlier names, and those of the tables above it.
  std::set<TableName> names;
  // By the name of a column in the copy, the other names that the original has had for it.
  std::map<std::string, std::set<std::string>> column_names;

  friend bool operator==(const Original&, const Original&) = default;
};

// One shape of one table. Immutable: a change of shape makes a new object with the same id.
struct Table : std::enable_shared_from_this<Table> {
  TableId id = 0;
  TableName name;
  // What the source knows it by, whatever it is called. A document has its root's.
  Oid relation = 0;
  // For a partition that goes by its own name, the tables above it.
  std::vector<TableName> ancestors;
  // Its earlier and later names, if there is an outbox or some sink's rule follows renames.
  std::set<TableName> other_names;
  // Zero unless it is an outbox, or some sink's rule follows its renames.
  Oid oid = 0;
  std::vector<Column> columns;
  // Indexes into `columns`, ascending. Empty for a table without a key.
  std::vector<std::size_t> key;
  // The primary key, or else the first unique index, in the index's order. Unlike `key`, updates
  // and deletes may not carry it.
  std::vector<std::size_t> declared_key;
  // Updates and deletes carry the whole old row, and not only the key.
  bool logs_whole_rows = false;
  // It has a primary key, but two rows can share one inside a transaction.
  bool deferrable_key = false;
  bool partitioned = false;
  Dialect dialect = Dialect::Postgres;
  // What is hidden in these is hidden here too. They are the survey's word, and the journal does
  // not keep them.
  std::vector<Original> originals;

  // What is said of a table holds for its partitions.
  [[nodiscard]] bool is_among(const std::vector<TablePattern>& patterns) const {
    return any_matches(patterns, name) ||
           std::ranges::any_of(
               ancestors, [&](const TableName& above) { return any_matches(patterns, above); });
  }

  // Whether updates and deletes tell what the column held before.
  [[nodiscard]] bool identity_carries(std::size_t column) const {
    return logs_whole_rows || std::ranges::count(key, column) > 0;
  }

  // The column that holds a MongoDB document, unless a shape has hidden the whole of it.
  [[nodiscard]] std::optional<std::size_t> bson_column() const {
    for (std::size_t i = 0; dialect == Dialect::MongoDb && i < columns.size(); ++i) {
      if (columns[i].type->source_name == kBson) return i;
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<std::size_t> find(std::string_view column) const {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].name == column) return i;
    }
    return std::nullopt;
  }
};

// As in SQL, with its length or its digits.
std::string type_text(const Column& column);
// What has the source log whole old rows.
std::string whole_rows_fix(const Table& table);
// By content, and not by id: the shapes may come from two surveys.
bool is_same_shape(const Table& a, const Table& b);

}  // namespace tidemark
