#include "sinks/search/index.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/numbers.h"
#include "core/text.h"
#include "os/log.h"
#include "sinks/search/mappings.h"

namespace tidemark::search {
namespace {

constexpr std::size_t kUsualFieldLimit = 1000;
// The server's default is a minute, which is less than a request of ours may take.
constexpr const char* kGcDeletes = "10m";
// Clocks that count nanoseconds are above this, and our versions are below it for 32 TiB of WAL.
constexpr std::int64_t kNanosecondVersions = std::int64_t{1} << 60U;

std::string setting(const Json& description, std::initializer_list<const char*> path) {
  const Json& value = member(member(description, {"settings", "index"}), path);
  return value.is_string() ? value.get<std::string>() : "";
}

Json tagged_query(const std::string& tag) {
  const std::string field = fmt::format("{}.pipeline", kOwnField);
  if (!tag.empty()) return {{"term", {{field, tag}}}};
  return {{"bool", {{"must_not", {{"exists", {{"field", field}}}}}}}};
}

}  // namespace

void require_durability(const Json& settings, const std::string& index) {
  for (const Json* const value : {&member(settings, {"index", "translog", "durability"}),
                                  &member(settings, {"index.translog.durability"}),
                                  &member(settings, {"translog.durability"})}) {
    if (!value->is_string() || ascii_lower(value->get<std::string>()) != "async") continue;
    throw StopError{fmt::format("index {} acknowledges writes before they are on disk", index),
                    "set its index.translog.durability to request"};
  }
}

void release_indexes(Cluster& cluster, std::set<std::string> names, const std::string& pipeline,
                     const std::string& source) {
  const std::string filter = "/_mapping?filter_path=*.mappings._meta,error";
  // A role may not be allowed to list them.
  if (const Answer all = cluster.send("GET", filter); all.ok() && all.body.is_object()) {
    for (const auto& index : all.body.items()) {
      if (index.value().dump().find(Json(source).dump()) != std::string::npos)
        names.insert(index.key());
    }
  }
  for (const std::string& name : names) {
    const std::string path = '/' + percent_encode(name);
    const Answer answer = cluster.send("GET", path + filter);
    if (member(answer.body, {"error", "type"}) == "index_not_found_exception") continue;
    if (!answer.ok()) throw_error(answer.status, answer.body, "read index " + name);
    if (answer.body.size() != 1) continue;
    Json meta = member(answer.body.front(), {"mappings", "_meta"});
    if (drop_claims(meta, pipeline, source, name))
      cluster.call("PUT", path + "/_mapping", {{"_meta", meta}});
  }
}

Index::Index(Cluster& cluster, std::string name, Claimant claimant)
    : cluster_{cluster},
      name_{std::move(name)},
      path_{'/' + percent_encode(name_)},
      claimant_{std::move(claimant)} {
  read();
}

Json Index::describe(const std::string& filter) {
  Answer answer = cluster_.send("GET", path_ + filter);
  if (member(answer.body, {"error", "type"}) == "index_not_found_exception") return nullptr;
  if (!answer.ok() || !answer.body.is_object())
    throw_error(answer.status, answer.body, "read index " + name_);
  if (!answer.body.empty() && answer.body.front().contains("data_stream")) {
    throw StopError{fmt::format("{} is a data stream, which takes no updates or deletes", name_),
                    "choose another name with the sink's index or rename"};
  }
  if (answer.body.size() != 1) {
    throw StopError{fmt::format("{} stands for {} indexes", name_, answer.body.size()),
                    "name one index, or an alias of one"};
  }
  return std::move(answer.body.front());
}

void Index::read() {
  const Json index = describe("");
  uuid_ = setting(index, {"uuid"});
  if (!index.is_null() && !exists()) throw_error(200, index, "read index " + name_);
  if (setting(index, {"verified_before_close"}) == "true")
    throw RetryError{fmt::format("index {} is closed", name_)};
  history_ = setting(index, {"history", "uuid"});
  has_gc_deletes_ = !setting(index, {"gc_deletes"}).empty();
  imagine(index);
  claims_ = read_claims(member(index, {"mappings", "_meta"}), name_);
  claim_ = choose_claim(claims_, claimant_, name_, uuid_);
  for (const Claim& other : claims_)
    claim_.json_columns.insert(other.json_columns.begin(), other.json_columns.end());
  is_bare_ = is_guesswork(member(index, {"mappings"})) && member(index, {"aliases"}).empty() &&
             member(index, {"settings", "index", "analysis"}).is_null();
}

void Index::imagine(const Json& description) {
  require_durability(member(description, {"settings"}), name_);
  const Json& mappings = member(description, {"mappings"});
  properties_ = mappings.contains("properties") ? mappings["properties"] : Json::object();
  wants_new_fields_ = member(mappings, {"dynamic"}) != "false";
  field_limit_ =
      parse_integer<std::size_t>(setting(description, {"mapping", "total_fields", "limit"}))
          .value_or(kUsualFieldLimit);
}

Selection Index::own_documents() const {
  if (claimant_.shared == false) return {};
  if (!tag().empty()) return {tagged_query(tag())};
  return {tagged_query(""), claim_.lowest, ceiling()};
}

void Index::delete_if_made_by_accident() {
  if (!is_bare_) return;
  bool has_ours = false;
  bool has_others = false;
  for_each_hit(cluster_, name_, {}, [&](const Hit& hit) {
    const bool is_ours = hit.version >= Versions::kLowest && hit.version < kNanosecondVersions;
    (is_ours ? has_ours : has_others) = true;
  });
  if (!has_ours || has_others || !cluster_.send("DELETE", path_).ok()) return;
  log::info("index {} had been made anew with guessed mappings, and is made again", name_);
  read();
}

// A pipeline that moves to another source begins a later epoch there.
void Index::disown_namesakes_claim(const Epoch& epoch) {
  if (!was_fed_from_elsewhere() || epoch.number > claim_.epoch_number) return;
  claimant_.is_new_to_table = true;
  read();
}

void Index::claim(const Json& settings, const Epoch& epoch, std::int64_t used, bool have_written) {
  epoch_ = epoch;
  if (!exists()) {
    cluster_.call("PUT", path_, {{"settings", settings}});
    read();
  }
  disown_namesakes_claim(epoch);
  if (is_ours() && !claim_.dropped && claim_.source == claimant_.source &&
      claim_.epoch_number == epoch.number && claim_.sink == claimant_.sink)
    return;
  if (!is_ours()) {
    remember_deletes();
    // Our own writes may have auto-created this index, after the one we had claimed was deleted.
    std::int64_t highest = 0;
    for_each_hit(cluster_, name_, {},
                 [&](const Hit& hit) { highest = std::max(highest, hit.version); });
    came_with_documents_ = highest > 0;
    highest = std::min(highest, INT64_MAX - (8 * Versions::kReserve));
    const bool are_others =
        claim_.uuid.empty() && highest >= (have_written ? kNanosecondVersions : Versions::kLowest);
    // Such versions come from a clock, which must not reach ours for years.
    if (are_others) highest += std::min(highest, INT64_MAX - highest) / 4;
    claim_.kinds.clear();
    claim_.next.clear();
    claim_.replaces.clear();
    claim_.versions = {.ceiling = std::max({ceiling(), used, highest + Versions::kReserve})};
    if (are_others) claim_.lowest = ceiling();
  }
  claim_.dropped = false;
  claim_.pipeline = claimant_.pipeline;
  claim_.source = claimant_.source;
  claim_.sink = claimant_.sink;
  claim_.epoch_number = epoch.number;
  claim_.uuid = uuid_;
  claim_.history = history_;
  save();
}

// In the request that creates the index, this would override a template's value.
void Index::remember_deletes() {
  if (has_gc_deletes_) return;
  const Answer answer =
      cluster_.send("PUT", path_ + "/_settings", Json{{"index.gc_deletes", kGcDeletes}}.dump());
  if (answer.ok()) return;
  if (member(answer.body, {"error", "type"}) != "security_exception" || answer.status != 403)
    throw_error(answer.status, answer.body, "set gc_deletes of index " + name_);
  log::warning("the role may not set index.gc_deletes of {}, which should be {}", name_,
               kGcDeletes);
}

void Index::go_by(std::string alias) {
  name_ = std::move(alias);
  path_ = '/' + percent_encode(name_);
}

Json Index::current_meta() {
  const Json index = describe(
      "?filter_path=*.settings.index.uuid,*.settings.index.history,*.mappings._meta,error");
  if (setting(index, {"uuid"}) != uuid_ || setting(index, {"history", "uuid"}) != history_)
    throw RetryError{fmt::format("index {} has been deleted, replaced or restored", name_)};
  return member(index, {"mappings", "_meta"});
}

void Index::save() {
  Json meta = current_meta();
  // Throws if another pipeline has become the owner meanwhile.
  choose_claim(read_claims(meta, name_), claimant_, name_, uuid_);
  write_claim(claim_, meta);
  cluster_.call("PUT", path_ + "/_mapping", {{"_meta", meta}});
}

// Whoever set `_meta` last may have done so from a copy that lacked our claim, or its last ceiling.
void Index::check() {
  const Claim there = choose_claim(read_claims(current_meta(), name_), claimant_, name_, uuid_);
  if (there.source != claim_.source)
    throw RetryError{fmt::format("index {} has been claimed by another pipeline", name_)};
  if (there.uuid != uuid_ || there.versions.ceiling < ceiling()) save();
}

void Index::put_fields(const std::set<std::string>& names) {
  if (names.empty()) return;
  if (const std::size_t count = count_fields(properties_); count > field_limit_) {
    field_limit_ = count + kUsualFieldLimit;
    cluster_.call("PUT", path_ + "/_settings",
                  {{"index.mapping.total_fields.limit", field_limit_}});
  }
  Json fields;
  for (const std::string& name : names) fields[name] = properties_.at(name);
  cluster_.call("PUT", path_ + "/_mapping", {{"properties", fields}});
}

void Index::amend(const std::function<void(Claim&)>& change) {
  Json before;
  write_claim(claim_, before);
  change(claim_);
  Json after;
  write_claim(claim_, after);
  if (after != before) save();
}

std::int64_t Index::version_of(const Event& event) {
  Versions& versions = claim_.versions;
  if (versions.epoch_id != epoch_.id) versions.begin_epoch(epoch_, event.transaction->commit_lsn);
  const std::optional<std::int64_t> version = versions.of(event);
  if (!version) {
    throw StopError{fmt::format("index {} has run out of versions", name_),
                    "delete it to have it loaded again"};
  }
  if (*version >= versions.ceiling) {
    versions.ceiling = *version + Versions::kReserve;
    save();
  }
  return *version;
}

}  // namespace tidemark::search
