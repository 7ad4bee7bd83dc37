// What the MongoDB source stores in the state.
#pragma once

#include "sources/mongodb/client/replica_set.h"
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

// Checkpoint::bookmark.
struct Bookmark {
  static Bookmark of(const Checkpoint& checkpoint);
  [[nodiscard]] Checkpoint after_entry() const { return {entry.offset().next(), text()}; }
  [[nodiscard]] Checkpoint before_entry() const { return {entry.offset(), text()}; }
  [[nodiscard]] std::string text() const;

  // Where the stream starts. That the oplog still has it shows that nothing later has been lost.
  ClusterTime entry;
  // A recent entry that was read.
  std::optional<Witness> witness;
};

}  // namespace tidemark::mongodb
