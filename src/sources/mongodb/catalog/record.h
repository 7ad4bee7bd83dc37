// What the MongoDB source stores in the state.
#pragma once

#include "sources/mongodb/values/bson.h"
#include "sources/source.h"

namespace tidemark::mongodb {

// What goes by one name. Applications empty a collection by dropping it, and the next insert makes
// another, so a table is the name and not the collection.
struct KnownName {
  Oid relation = 0;
  // Of the collection that has it, in hex. Empty if none does.
  std::string uuid;
  bool has_images = false;
  // Every other name that a collection had before it came by this one.
  std::set<TableName> earlier_names;
  // While no collection has it: since when.
  Lsn vacant_since;
};

// Survey::record.
struct SourceRecord {
  // Nothing if there is none, or it is another kind of source's.
  static std::optional<SourceRecord> of(const SourceMemory& memory);
  [[nodiscard]] std::string text() const;

  // Of the replica set as it first was. Sinks know the source by it.
  std::string name;
  // All DDL below this has been entered.
  Lsn known;
  Oid last_relation = 0;
  // Those that are followed, and any other that a followed collection has been renamed to.
  std::map<TableName, KnownName> names;
};

// A checkpoint's bookmark is the time of the oplog entry at which its stream starts. That the entry
// is still there shows that nothing after it has been lost.
Checkpoint checkpoint_after(ClusterTime entry);
Checkpoint checkpoint_before(ClusterTime entry);
ClusterTime entry_of(const Checkpoint& checkpoint);

}  // namespace tidemark::mongodb
