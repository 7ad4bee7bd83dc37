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
  // The table whose row type this is. Zero for a standalone type.
  Oid table = 0;
  std::vector<Field> fields;
};

struct Type {
  TypeKind kind = TypeKind::Text;
  std::string name;
  // The element's type. Null unless this is an array.
  std::shared_ptr<const Type> element;
  char delimiter = ',';
  // pg_type.typname, such as int4 or hstore. Empty for a type that a user defined.
  std::string standard_name;
  // An enum's labels, in their order. Unset for other types.
  std::optional<std::vector<std::string>> labels;
  bool is_domain = false;
  // A domain's own type modifier, such as the 8 and 2 of numeric(8, 2).
  std::int32_t domain_modifier = -1;
  // Another source's own name for the type, such as "int unsigned". The names above are always
  // PostgreSQL's.
  std::string source_name;
  // The composite type beneath any arrays, domains and ranges, or null. It is read from the
  // catalog, and the journal does not store it.
  std::shared_ptr<const Composite> composite;
};

// The Type::source_name of a MongoDB document, whose text is Extended JSON.
inline constexpr std::string_view kBson = "bson";

// Which of a table's columns this is, whatever it is called. Known only where Table::oid is.
struct ColumnIdentity {
  // The column's attribute number. Zero if it has been dropped, or is not known.
  int number = 0;
  // The column may be any of several, and the names below are those of all of them.
  bool is_uncertain = false;
  // The column's earlier and later names.
  std::set<std::string> other_names;
  // Those of the column's names that another column of the table has had too. Empty if
  // `other_names` is.
  std::set<std::string> shared_names;

  friend bool operator==(const ColumnIdentity&, const ColumnIdentity&) = default;
};

struct Column {
  std::string name;
  std::shared_ptr<const Type> type;
  std::int32_t type_modifier = -1;
  // These two come from the catalog, which may be newer than the change.
  bool nullable = true;
  std::optional<std::string> default_sql;
  // Excluded from rows, but still a part of the key.
  bool key_only = false;
  ColumnIdentity identity;
  // The source's number for the column, which a rename keeps. Zero in a document. For a change that
  // is older than the survey it is the likeliest number, or zero, and the table is then mended.
  int number = 0;
  // Whether the catalog lists this as a generated column.
  bool is_generated = false;

  friend bool operator==(const Column&, const Column&) = default;
};

// A table with hidden columns, as it was when another appeared that looks like a copy of it.
struct Original {
  TableName name;
  // The table's name, its earlier names, and those of the partitioned tables above it.
  std::set<TableName> names;
  // By the name of a column in the copy, the other names that the original has had for it.
  std::map<std::string, std::set<std::string>> column_names;

  friend bool operator==(const Original&, const Original&) = default;
};

// One shape of one table. Immutable: a change of shape makes a new object with the same id.
struct Table : std::enable_shared_from_this<Table> {
  TableId id = 0;
  TableName name;
  // The source's id for the table, which a rename keeps. A document has its root's.
  Oid relation = 0;
  // For a partition that goes by its own name, the tables above it.
  std::vector<TableName> ancestors;
  // The table's earlier and later names, if there is an outbox or some sink's rule follows renames.
  std::set<TableName> other_names;
  // Zero unless the table is an outbox, or some sink's rule follows its renames.
  Oid oid = 0;
  std::vector<Column> columns;
  // Indexes into `columns`, ascending. Empty for a table without a key.
  std::vector<std::size_t> key;
  // The primary key, or else the first unique index, in the index's order. Unlike `key`, updates
  // and deletes may not carry it.
  std::vector<std::size_t> declared_key;
  // Updates and deletes carry the whole old row, and not only the key.
  bool logs_whole_rows = false;
  // The primary key is DEFERRABLE, so two rows can share a key inside a transaction.
  bool deferrable_key = false;
  // This shape is of an earlier table's changes, which pass for those of its replacement.
  bool is_namesake = false;
  bool partitioned = false;
  Dialect dialect = Dialect::Postgres;
  // The tables that this one may be a copy of: what is hidden there is hidden here too. They come
  // from the survey, and the journal does not store them.
  std::vector<Original> originals;
  // Only for a change that was put in terms of a later shape: the names of the columns that it lost
  // by that, or was given a null for.
  std::set<std::string> lost_names;
  // Only for a change as a sink gets it: by a name in a route or a header, what the change calls
  // the column that is meant, if that differs.
  std::map<std::string, std::string, std::less<>> routed_as;

  // Whether a pattern matches the table or, for a partition, a table above it.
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

  // The column that a route or a header means by this name.
  [[nodiscard]] std::optional<std::size_t> find_routed(std::string_view column) const {
    const auto other = routed_as.find(column);
    return other == routed_as.end() ? find(column) : find(other->second);
  }
};

// The column's type as SQL spells it, with its length or its digits.
std::string type_text(const Column& column);
// The command that makes the source log whole old rows for the table.
std::string whole_rows_fix(const Table& table);
// Compares by content and not by id, since the shapes may come from two surveys.
bool is_same_shape(const Table& a, const Table& b);

}  // namespace tidemark
