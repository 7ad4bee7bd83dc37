#include "sinks/search/index.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/text.h"
#include "os/stored_json.h"
#include "sinks/search/documents.h"

namespace tidemark::search {
namespace {

constexpr unsigned kClaimFormat = 1;

// A value that its field cannot index, such as NaN or infinity, is still kept in the source.
Json mapping_of(const Type& type) {
  const auto lenient = [](const char* name) {
    return Json{{"type", name}, {"ignore_malformed", true}};
  };
  switch (type.kind) {
    case TypeKind::Array: return mapping_of(*type.element);
    case TypeKind::Json: return nullptr;
    case TypeKind::Bool: return {{"type", "boolean"}};
    case TypeKind::Integer: return {{"type", "long"}};
    case TypeKind::Float:
    case TypeKind::Numeric: return lenient("double");
    case TypeKind::Bytea: return {{"type", "binary"}};
    case TypeKind::Date:
    case TypeKind::LocalTimestamp:
    case TypeKind::UtcTimestamp: return lenient("date");
    default: break;
  }
  const std::string& name = type.standard_name;
  const bool is_prose =
      name == "text" || name == "varchar" || name == "bpchar" || name == "citext" || name == "xml";
  const Json keyword{{"type", "keyword"}, {"ignore_above", 256}};
  return is_prose ? Json{{"type", "text"}, {"fields", {{"keyword", keyword}}}} : keyword;
}

}  // namespace

Index::Index(Cluster& cluster, std::string name, std::string pipeline, const IndexOptions& options)
    : cluster_{cluster},
      name_{std::move(name)},
      path_{'/' + percent_encode(name_)},
      pipeline_{std::move(pipeline)},
      options_{options} {
  read();
}

Json Index::describe(const std::string& filter) {
  Answer answer = cluster_.send("GET", path_ + filter);
  if (member(answer.body, {"error", "type"}) == "index_not_found_exception") return nullptr;
  if (!answer.ok() || !answer.body.is_object())
    throw_error(answer.status, answer.body, "read index " + name_);
  if (answer.body.size() != 1) {
    throw StopError{fmt::format("{} stands for {} indexes", name_, answer.body.size()),
                    "name one index, or an alias of one"};
  }
  return std::move(answer.body.front());
}

void Index::read() {
  const Json index = describe("");
  if (index.is_null()) return;
  const Json& settings = member(index, {"settings", "index"});
  if (!member(settings, {"uuid"}).is_string()) throw_error(200, index, "read index " + name_);
  uuid_ = settings["uuid"];
  if (const Json& durability = member(settings, {"translog", "durability"});
      durability == "async" || durability == "ASYNC") {
    throw StopError{fmt::format("index {} acknowledges writes before they are on disk", name_),
                    "set its index.translog.durability to request"};
  }
  for (const auto& field : member(index, {"mappings", "properties"}).items())
    mapped_.insert(field.key());
  if (const Json& meta = member(index, {"mappings", "_meta"}); meta.is_object()) meta_ = meta;
  if (meta_.contains("tidemark")) read_claim(meta_["tidemark"]);
}

void Index::read_claim(const Json& claim) {
  const std::string owner =
      stored::parse(claim.dump(), fmt::format("_meta.tidemark of index {}", name_), kClaimFormat,
                    "delete the index to have it loaded again", [&](const stored::Json& fields) {
                      // A restored or copied index has another uuid, and may be behind.
                      is_ours_ = fields.at("uuid") == uuid_;
                      versions_ = {fields.at("epoch_id").get<std::string>(),
                                   stored::parsed<Lsn>(fields.at("origin")).value_or(Lsn{}),
                                   stored::whole_number<std::int64_t>(fields.at("floor")),
                                   stored::whole_number<std::int64_t>(fields.at("ceiling"))};
                      return fields.at("pipeline").get<std::string>();
                    });
  if (is_ours_ && owner != pipeline_) {
    throw StopError{fmt::format("index {} belongs to pipeline {}", name_, owner),
                    "choose another with index or rename, or delete it"};
  }
}

void Index::claim(const Table& shape, const Epoch& epoch, std::int64_t used) {
  epoch_ = epoch;
  if (uuid_.empty()) {
    cluster_.call("PUT", path_, {{"settings", options_.settings}});
    read();
  } else if (!is_ours_) {
    // Our own writes may have made it, after the one that we had claimed was deleted.
    for_each_hit(cluster_, name_, false,
                 [&](const Hit& hit) { used = std::max(used, hit.version + Versions::kReserve); });
  }
  if (!std::exchange(is_ours_, true)) {
    versions_ = {.ceiling = std::max(versions_.ceiling, used)};
    save();
  }
  follow(shape);
}

void Index::save() {
  meta_["tidemark"] = {{"format", kClaimFormat},
                       {"pipeline", pipeline_},
                       {"uuid", uuid_},
                       {"epoch_id", versions_.epoch_id},
                       {"origin", versions_.origin.text()},
                       {"floor", versions_.floor},
                       {"ceiling", versions_.ceiling}};
  cluster_.call("PUT", path_ + "/_mapping", {{"_meta", meta_}});
}

void Index::check() {
  if (member(describe("?filter_path=*.settings.index.uuid,error"), {"settings", "index", "uuid"}) ==
      uuid_)
    return;
  throw RetryError{fmt::format("index {} has been deleted or replaced", name_)};
}

void Index::follow(const Table& shape) {
  if (!options_.mappings_from_source || followed_.get() == &shape) return;
  Json added;
  for (const Column& column : shape.columns) {
    Json mapping = mapping_of(*column.type);
    if (!column.key_only && !mapping.is_null() && mapped_.insert(column.name).second)
      added[column.name] = std::move(mapping);
  }
  if (!added.is_null()) cluster_.call("PUT", path_ + "/_mapping", {{"properties", added}});
  followed_ = shape.shared_from_this();
}

std::int64_t Index::version_of(const Event& event) {
  if (versions_.epoch_id != epoch_.id) versions_.begin_epoch(epoch_, event.transaction->commit_lsn);
  const std::optional<std::int64_t> version = versions_.of(event);
  if (!version) {
    throw StopError{fmt::format("index {} has run out of versions, after 256 TiB of WAL", name_),
                    "delete it to have it loaded again"};
  }
  if (*version >= versions_.ceiling) {
    versions_.ceiling = *version + Versions::kReserve;
    save();
  }
  return *version;
}

}  // namespace tidemark::search
