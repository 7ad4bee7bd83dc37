#include "sources/mongodb/catalog/record.h"

#include "os/stored_json.h"

namespace tidemark::mongodb {
namespace {

using stored::Json;

constexpr unsigned kRecordFormat = 1;
constexpr std::string_view kRecordFix =
    "restore the state from a backup, or run `tidemark drop --force` and start afresh";
constexpr std::string_view kNamesFix =
    "restore it; or have each shape rule name its collections as they are named now, and delete it";

Lsn offset_in(const Json& value) { return stored::parsed<Lsn>(value).value_or(Lsn{}); }

std::map<TableName, KnownName> known_names_in(const Json& entries) {
  std::map<TableName, KnownName> names;
  for (const Json& entry : stored::elements(entries)) {
    KnownName& known = names[stored::name_in(entry)] = {
        .relation = stored::whole_number<Oid>(entry.at("relation")),
        .uuid = entry.at("uuid").get<std::string>(),
        .has_images = entry.at("has_images").get<bool>(),
        .vacant_since = offset_in(entry.at("vacant_since"))};
    for (const Json& earlier : stored::elements(entry.at("earlier_names")))
      known.earlier_names.insert(stored::name_in(earlier));
  }
  return names;
}

Json known_names_json(const std::map<TableName, KnownName>& names) {
  Json entries = Json::array();
  for (const auto& [table, entry] : names) {
    Json earlier = Json::array();
    for (const TableName& other : entry.earlier_names) earlier.push_back(stored::name_json(other));
    entries.emplace_back(stored::name_json(table))
        .update({{"relation", entry.relation},
                 {"uuid", entry.uuid},
                 {"has_images", entry.has_images},
                 {"earlier_names", earlier},
                 {"vacant_since", entry.vacant_since.text()}});
  }
  return entries;
}

std::optional<SourceRecord> record_in(const Json& stored) {
  if (!stored.contains("replica_set")) return std::nullopt;
  return SourceRecord{stored.at("replica_set").get<std::string>(), offset_in(stored.at("known")),
                      stored::whole_number<Oid>(stored.at("last_relation")),
                      known_names_in(stored.at("names"))};
}

}  // namespace

std::optional<SourceRecord> SourceRecord::of(const SourceMemory& memory) {
  if (memory.record.find(R"("replica_set")") == std::string::npos) return std::nullopt;
  return stored::parse(memory.record, "the source's record in the state", kRecordFormat, kRecordFix,
                       record_in);
}

std::string SourceRecord::text() const {
  return stored::text_of(kRecordFormat, {{"replica_set", name},
                                         {"known", known.text()},
                                         {"last_relation", last_relation},
                                         {"names", known_names_json(names)}});
}

std::map<TableName, KnownName> load_renamed_collections(const Notes& notes) {
  const auto text = notes.load();
  if (!text) return {};
  return stored::parse(*text, notes.place, kRecordFormat, kNamesFix, [](const Json& stored) {
    return known_names_in(stored.value("renamed_collections", Json::array()));
  });
}

std::optional<std::string> notes_of(std::map<TableName, KnownName> names) {
  std::erase_if(names, [](const auto& entry) { return entry.second.earlier_names.empty(); });
  if (names.empty()) return std::nullopt;
  return stored::text_of(kRecordFormat, {{"renamed_collections", known_names_json(names)}});
}

std::string Bookmark::text() const {
  const Json seen = witness ? Json{witness->time.offset().text(), witness->wall_ms} : Json{};
  return stored::text_of(kRecordFormat,
                         {{"oplog_entry", entry.offset().text()}, {"witness", seen}});
}

Bookmark Bookmark::of(const Checkpoint& checkpoint) {
  return stored::parse(checkpoint.bookmark, "the checkpoint in the state", kRecordFormat,
                       kRecordFix, [](const Json& stored) {
                         Bookmark bookmark{{offset_in(stored.at("oplog_entry")).offset()}};
                         if (const Json& seen = stored.at("witness"); !seen.is_null())
                           bookmark.witness = {{offset_in(seen.at(0)).offset()},
                                               seen.at(1).get<std::int64_t>()};
                         return bookmark;
                       });
}

}  // namespace tidemark::mongodb
