// What pipelines keep in an index's `_meta`, so that it goes when the index goes. A stored format:
// see docs/reference/search.md.
//
// One pipeline may own an index. Its documents are plain rows, known by their versions. Others may
// be guests, whose documents carry a tag. `_meta` can only be replaced whole, so a guest's claim
// can be lost to another writer; that costs a reload, and never a document of somebody else's.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sinks/search/cluster.h"
#include "sinks/search/versions.h"

namespace tidemark::search {

struct Claim {
  std::string pipeline;
  // The DatabaseId's name. Empty in a claim from a release that did not record it.
  std::string source;
  std::uint64_t epoch_number = 0;
  // Empty for the owner.
  std::string tag;
  // The index's uuid, and its history's, which changes when it is restored from a snapshot.
  std::string uuid;
  std::string history;
  // A document with a lower version is somebody else's.
  std::int64_t lowest = Versions::kLowest;
  Versions versions;
  // The JSON columns whose members we map as they appear.
  std::set<std::string> json_columns;
  // Its pipeline has been dropped, so a successor may take it over and replace its documents.
  bool dropped = false;
  // See field_kind(): what each column's type called for when it was first sent.
  std::map<std::string, std::string> kinds;
  // See rebuild.h. The rebuild that is under way beside this index, and the one that made it.
  std::string next;
  std::string made_by;
  // The index that this one replaces behind an alias, until that has been deleted.
  std::string replaces;
  // The sink that claimed it last. Empty in a claim from a release that did not record it.
  std::string sink;
};

// The owner's comes first. `index` is for errors.
std::vector<Claim> read_claims(const Json& meta, const std::string& index);
void write_claim(const Claim& claim, Json& meta);

// Marks the claims of that pipeline as dropped. False if there is none left to mark.
bool drop_claims(Json& meta, const std::string& pipeline, const std::string& source,
                 const std::string& index);

// The pipeline that is asking.
struct Claimant {
  std::string pipeline;
  std::string source;
  // See SinkContext.
  std::optional<bool> shared;
  // Its state does not record the table, so it has not been writing it from another source.
  bool is_new_to_table = false;
  std::string sink;
};

// Its own among the claims on the index with that uuid, or else a new one with no uuid. Throws
// StopError if it may not write there.
Claim choose_claim(const std::vector<Claim>& claims, const Claimant& claimant,
                   const std::string& index, const std::string& uuid);

}  // namespace tidemark::search
