#include "sinks/search/claims.h"

#include <fmt/core.h>

#include "core/digest.h"
#include "core/error.h"
#include "core/text.h"
#include "os/stored_json.h"

namespace tidemark::search {
namespace {

constexpr unsigned kClaimFormat = 1;
constexpr const char* kOwnerKey = "tidemark";
constexpr const char* kGuestsKey = "tidemark_guests";

Claim read_claim(const Json& claim, const std::string& tag, const std::string& index) {
  return stored::parse(claim.dump(), fmt::format("_meta.tidemark of index {}", index), kClaimFormat,
                       "delete the index to have it loaded again", [&](const stored::Json& fields) {
                         return Claim{
                             .pipeline = fields.at("pipeline").get<std::string>(),
                             .source = fields.value("source", ""),
                             .epoch_number = fields.value("epoch_number", std::uint64_t{0}),
                             .tag = tag,
                             .uuid = fields.at("uuid").get<std::string>(),
                             .history = fields.value("history", ""),
                             .lowest = fields.value("lowest", Versions::kLowest),
                             .versions = {fields.at("epoch_id").get<std::string>(),
                                          stored::parsed<Lsn>(fields.at("origin")).value_or(Lsn{}),
                                          stored::whole_number<std::int64_t>(fields.at("floor")),
                                          stored::whole_number<std::int64_t>(fields.at("ceiling"))},
                             .json_columns = fields.value("json_columns", std::set<std::string>{}),
                             .dropped = fields.value("dropped", false),
                             .kinds = fields.value("kinds", std::map<std::string, std::string>{}),
                             .next = fields.value("next", ""),
                             .made_by = fields.value("made_by", ""),
                             .replaces = fields.value("replaces", ""),
                             .sink = fields.value("sink", "")};
                       });
}

StopError belongs_to_another(const Claim& owner, const Claimant& claimant,
                             const std::string& index) {
  const bool is_namesake = owner.pipeline == claimant.pipeline;
  return {fmt::format("index {} belongs to pipeline {}{}", index, owner.pipeline,
                      is_namesake ? " of another database" : ""),
          fmt::format("set shared = true in the sink to write beside it, if no key is in both; or "
                      "choose another index with index or rename; or, if that pipeline is gone, {}",
                      is_namesake ? "set shared = false to replace every document there"
                                  : "delete the index")};
}

}  // namespace

std::vector<Claim> read_claims(const Json& meta, const std::string& index) {
  std::vector<Claim> claims;
  if (meta.contains(kOwnerKey)) claims.push_back(read_claim(meta[kOwnerKey], "", index));
  for (const auto& guest : member(meta, {kGuestsKey}).items())
    claims.push_back(read_claim(guest.value(), guest.key(), index));
  return claims;
}

void write_claim(const Claim& claim, Json& meta) {
  Json& place = claim.tag.empty() ? meta[kOwnerKey] : meta[kGuestsKey][claim.tag];
  place = {{"format", kClaimFormat},
           {"pipeline", claim.pipeline},
           {"source", claim.source},
           {"epoch_number", claim.epoch_number},
           {"uuid", claim.uuid},
           {"history", claim.history},
           {"lowest", claim.lowest},
           {"epoch_id", claim.versions.epoch_id},
           {"origin", claim.versions.origin.text()},
           {"floor", claim.versions.floor},
           {"ceiling", claim.versions.ceiling},
           {"json_columns", claim.json_columns}};
  if (claim.dropped) place["dropped"] = true;
  if (!claim.kinds.empty()) place["kinds"] = claim.kinds;
  if (!claim.next.empty()) place["next"] = claim.next;
  if (!claim.made_by.empty()) place["made_by"] = claim.made_by;
  if (!claim.replaces.empty()) place["replaces"] = claim.replaces;
  if (!claim.sink.empty()) place["sink"] = claim.sink;
}

bool drop_claims(Json& meta, const std::string& pipeline, const std::string& source,
                 const std::string& index) {
  bool has_marked = false;
  for (Claim& claim : read_claims(meta, index)) {
    if (claim.dropped || claim.pipeline != pipeline ||
        (!claim.source.empty() && claim.source != source))
      continue;
    claim.dropped = has_marked = true;
    write_claim(claim, meta);
  }
  return has_marked;
}

Claim choose_claim(const std::vector<Claim>& claims, const Claimant& claimant,
                   const std::string& index, const std::string& uuid) {
  // A claim that came with a copy of the index's mappings keeps nobody out.
  const Claim* owner = nullptr;
  const Claim* namesake = nullptr;
  for (const Claim& claim : claims) {
    const bool has_our_name = claim.pipeline == claimant.pipeline;
    if (has_our_name && (claim.source.empty() || claim.source == claimant.source)) return claim;
    if (claim.uuid != uuid) continue;
    if (claim.tag.empty()) owner = &claim;
    if (has_our_name && claim.tag.empty() != claimant.shared.value_or(false) &&
        (namesake == nullptr || !namesake->dropped))
      namesake = &claim;
  }
  // Pipelines that are all called "default" are told apart by their sources, and one of them may
  // have been moved to another server.
  if (namesake != nullptr &&
      (namesake->dropped || !claimant.is_new_to_table || claimant.shared == false))
    return *namesake;
  Claim fresh{.pipeline = claimant.pipeline, .source = claimant.source};
  if (claimant.shared == true) {
    fresh.tag = hex(sha256(claimant.pipeline + '@' + claimant.source)).substr(0, 16);
  } else if (owner != nullptr) {
    if (!owner->dropped) throw belongs_to_another(*owner, claimant, index);
    return *owner;
  }
  return fresh;
}

}  // namespace tidemark::search
