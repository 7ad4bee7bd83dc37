#pragma once

#include <map>
#include <set>
#include <string>

#include "core/schema.h"

namespace tidemark::replica {

// What a table of the destination stood for when the sink last started. It is a part of the table's
// claim, and so is committed with the DDL that changes it.
struct Layout {
  struct Copied {
    // See Column::number.
    int number = 0;
    std::string name;
    std::string type;
    bool is_generated = false;

    friend bool operator==(const Copied&, const Copied&) = default;
  };

  // The sink created the table.
  bool is_made = false;
  // The source's DatabaseId, and its table there. The relation is zero for a document.
  std::string source;
  Oid relation = 0;
  TableName table;
  // See ReplicaSettings::rules_digest.
  std::string rules;
  // By their column numbers at the destination, which `key` holds too.
  std::map<int, Copied> columns;
  std::set<int> key;
  // The table has no index on its key yet, which is much cheaper to build once the rows are in.
  // Until then it gets only a load's rows, and holds twice those that a resumed load repeats.
  bool awaits_key = false;
  // For those that hold a composite type, FieldsDigest::text.
  std::map<int, std::string> composites;
  // Of the partitions that have stood for one of the source's: see partitions.h.
  std::set<std::string> partitions;
  // The definitions that the sink has copied: a digest of the source's SQL, by their names.
  std::map<std::string, std::string> objects;

  friend bool operator==(const Layout&, const Layout&) = default;
};

}  // namespace tidemark::replica
