// A database's schema as PostgreSQL's SQL, object by object, so that two databases can be compared
// and one made like the other. Every name in the SQL has its schema.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/names.h"

namespace tidemark {

struct Definition {
  // The kinds are in the order in which objects must be created.
  enum class Kind : std::uint8_t {
    Schema,
    Extension,
    Type,
    Function,
    Sequence,
    // Its `create` alters an object above, and can be run again.
    Option,
    // Its `create` is what follows the name in CREATE TABLE.
    Column,
    Generation,
    Default,
    NotNull,
    Check,
    // A primary key, or a unique or exclusion constraint.
    Key,
    Index,
    Identity,
    // A sequence's owner, or a replica identity.
    Detail,
    ForeignKey,
    DomainCheck,
    View,
    Trigger,
    // Anything else. `create` is empty for those that cannot be copied.
    Other,
  };

  Kind kind = Kind::Other;
  // The table that it is a part of, or the root above that. Empty if there is none.
  TableName table;
  // Unique in the database, and readable, such as "index public.orders_by_day".
  std::string name;
  std::string create;
  // The statement that undoes `create`. Empty if there is none.
  std::string drop;
  // The column's name. For what makes rows unique at once, its columns quoted and sorted. For an
  // option or a domain's check, the name of what it belongs to.
  std::string subject;
};

struct Partition {
  TableName name;
  TableName parent;
  // FOR VALUES and the rest, or DEFAULT.
  std::string bound;
  // What follows PARTITION BY, if it has partitions of its own.
  std::string key;
};

struct Partitioning {
  std::string key;
  // Partitions at all levels, each after its parent.
  std::vector<Partition> partitions;
};

struct SequenceValue {
  TableName name;
  // The column that owns it, if any.
  TableName table;
  std::string column;
  // The sequence's last_value. Nothing if this role may not read it.
  std::optional<std::int64_t> last;
  bool is_called = false;
};

struct Definitions {
  // How much of the schema to read. Each scope includes those before it.
  enum class Scope : std::uint8_t { Partitions, Objects, SequenceValues };

  // An entry for each partitioned table, even one that is itself a partition.
  std::map<TableName, Partitioning> partitioned;
  // Sorted by kind. A table's columns are in the table's order.
  std::vector<Definition> objects;
  // The labels of each enum, by its name in SQL.
  std::map<std::string, std::vector<std::string>> enums;
  std::vector<SequenceValue> sequences;
  // Whether the definitions were translated from another kind of database, and so quote every name.
  // `untranslated` lists what that database has and they lack.
  bool is_translated = false;
  std::vector<std::string> untranslated;
};

}  // namespace tidemark
