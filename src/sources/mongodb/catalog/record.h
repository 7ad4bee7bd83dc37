// What the MongoDB source stores in the state.
#pragma once

#include "sources/mongodb/client/replica_set.h"
#include "sources/source.h"

namespace tidemark::mongodb {

// What is known of one collection name. Applications empty a collection by dropping it, and the
// next insert makes another, so a table is the name and not the collection.
struct KnownName {
  Oid relation = 0;
  // The UUID, in hex, of the collection that has the name. Empty if none does.
  std::string uuid;
  bool has_images = false;
  // Every other name that a collection had before it came by this one.
  std::set<TableName> earlier_names;
  // Since when no collection has had the name, or zero while one does.
  Lsn vacant_since;
};

// Survey::record.
struct SourceRecord {
  // Parses the saved record. Empty if there is none, or it is another kind of source's.
  static std::optional<SourceRecord> of(const SourceMemory& memory);
  [[nodiscard]] std::string text() const;

  // A digest of the replica set's name and members when first seen. Sinks know the source by it.
  std::string name;
  // The record reflects all DDL below this offset.
  Lsn known;
  Oid last_relation = 0;
  // The followed names, and any other that a followed collection has been renamed to.
  std::map<TableName, KnownName> names;
};

// What a pipeline that has been dropped knew of the names that renamed collections had come by.
std::map<TableName, KnownName> load_renamed_collections(const Notes& notes);
// The notes for those of `names` that have earlier names. Empty if none has.
std::optional<std::string> notes_of(std::map<TableName, KnownName> names);

// Checkpoint::bookmark.
struct Bookmark {
  static Bookmark of(const Checkpoint& checkpoint);
  [[nodiscard]] Checkpoint after_entry() const { return {entry.offset().next(), text()}; }
  [[nodiscard]] Checkpoint before_entry() const { return {entry.offset(), text()}; }
  [[nodiscard]] std::string text() const;

  // Where the stream starts. That the oplog still has it shows that nothing later has been lost.
  ClusterTime entry;
  // A recently read oplog entry, by which a restored or different replica set is detected.
  std::optional<Witness> witness;
};

}  // namespace tidemark::mongodb
