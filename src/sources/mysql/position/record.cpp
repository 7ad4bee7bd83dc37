#include "sources/mysql/position/record.h"

#include <ranges>

#include "os/stored_json.h"

namespace tidemark::mysql {
namespace {

using stored::Json;

constexpr unsigned kRecordFormat = 1;
constexpr std::string_view kRecordFix =
    "restore the state from a backup, or run `tidemark drop --force` and start afresh";
constexpr std::string_view kNamesFix =
    "restore it; or have each shape rule name its tables and columns as they are named now, and "
    "delete it";

Json names_json(const std::set<TableName>& names) {
  Json list = Json::array();
  for (const TableName& name : names) list.push_back(stored::name_json(name));
  return list;
}

std::set<TableName> names_in(const Json& list) {
  std::set<TableName> names;
  for (const Json& name : stored::elements(list)) names.insert(stored::name_in(name));
  return names;
}

Json name_or_null(const std::optional<TableName>& name) {
  return name ? stored::name_json(*name) : Json{};
}

std::optional<TableName> optional_name(const Json& name) {
  return name.is_null() ? std::nullopt : std::optional{stored::name_in(name)};
}

Lsn offset_in(const Json& value) { return stored::parsed<Lsn>(value).value_or(Lsn{}); }

Json table_json(const KnownTable& table) {
  Json columns = Json::array();
  for (const auto& [number, column, names] : table.columns)
    columns.push_back({number, column.name, column.declared, column.charset, column.collation,
                       column.nullable, column.source_of_values, names});
  Json followed_before = Json::array();
  for (const auto& [name, until] : table.followed_before)
    followed_before.push_back({{"name", stored::name_json(name)}, {"until", until.text()}});
  return {{"relation", table.relation},
          {"name", stored::name_json(table.name)},
          {"names", names_json(table.names)},
          {"columns", columns},
          {"lost_names", table.lost_names},
          {"key", table.key},
          {"last_number", table.last_number},
          {"is_dropped", table.is_dropped},
          {"followed_as", name_or_null(table.followed_as)},
          {"gone_at", stored::spelled(table.gone_at)},
          {"followed_before", followed_before},
          {"cascades", table.cascades},
          {"mended_at", table.mended_at.text()}};
}

KnownTable table_in(const Json& entry) {
  KnownTable table{.relation = stored::whole_number<Oid>(entry.at("relation")),
                   .name = stored::name_in(entry.at("name")),
                   .names = names_in(entry.at("names")),
                   .lost_names = entry.at("lost_names"),
                   .key = entry.at("key"),
                   .last_number = entry.at("last_number"),
                   .is_dropped = entry.at("is_dropped"),
                   .followed_as = optional_name(entry.at("followed_as")),
                   .gone_at = stored::parsed<Lsn>(entry.at("gone_at")),
                   .cascades = entry.at("cascades"),
                   .mended_at = offset_in(entry.at("mended_at"))};
  for (const Json& former : stored::optional_field(entry, "followed_before"))
    table.followed_before[stored::name_in(former.at("name"))] = offset_in(former.at("until"));
  for (const Json& c : stored::elements(entry.at("columns")))
    table.columns.push_back(
        {c.at(0), {c.at(1), c.at(2), c.at(3), c.at(4), c.at(5), c.at(6)}, c.at(7)});
  return table;
}

template <typename Gtids>
Gtids gtids_in(const Json& value) {
  if (auto gtids = stored::parsed<Gtids>(value)) return std::move(*gtids);
  throw std::invalid_argument{"a GTID is missing"};
}

// The catalog's text is not always UTF-8.
std::string versioned(const Json& fields) {
  Json document{{"format", kRecordFormat}};
  document.update(fields);
  return document.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::optional<SourceRecord> SourceRecord::of(const SourceMemory& memory) {
  if (memory.record.empty() || !Json::parse(memory.record, nullptr, false).contains("known_gtids"))
    return std::nullopt;
  return stored::parse(
      memory.record, "the source's record in the state", kRecordFormat, kRecordFix,
      [](const Json& document) {
        SourceRecord record{document.at("name"), document.at("server"),
                            gtids_in<GtidSet>(document.at("known_gtids")), document.at("digest")};
        record.began_at = {document.at("began_at").at(0), document.at("began_at").at(1)};
        record.documents = names_in(document.at("documents"));
        record.ledger.last_relation = stored::whole_number<Oid>(document.at("last_relation"));
        for (const Json& entry : stored::elements(document.at("tables"))) {
          const KnownTable table = table_in(entry);
          record.ledger.tables[table.relation] = table;
        }
        for (const Json& step : stored::elements(document.at("freed_names")))
          record.ledger.freed.push_back(
              {offset_in(step.at(0)), step.at(1), optional_name(step.at(2)), step.at(3)});
        return record;
      });
}

std::string SourceRecord::text() const {
  Json tables = Json::array();
  for (const KnownTable& table : ledger.tables | std::views::values)
    tables.push_back(table_json(table));
  Json freed = Json::array();
  for (const NameFreed& step : ledger.freed)
    freed.push_back({step.at.text(), step.relation, name_or_null(step.table), step.columns});
  return versioned({{"name", name},
                    {"server", server},
                    {"known_gtids", known.text()},
                    {"digest", digest},
                    {"documents", names_json(documents)},
                    {"began_at", {began_at.file, began_at.position}},
                    {"last_relation", ledger.last_relation},
                    {"tables", tables},
                    {"freed_names", freed}});
}

Bookmark Bookmark::of(const Checkpoint& checkpoint) {
  return stored::parse(
      checkpoint.bookmark, "the source's position in the state", kRecordFormat, kRecordFix,
      [](const Json& document) {
        Bookmark bookmark{gtids_in<GtidSet>(document.at("gtids")),
                          gtids_in<GtidSet>(document.value("resumes_after", document.at("gtids")))};
        if (const Json& last = stored::optional_field(document, "evidence"); !last.is_null()) {
          bookmark.evidence = {
              gtids_in<Gtid>(last.at("gtid")),
              Timestamp{std::chrono::microseconds{last.at("time").get<std::int64_t>()}},
              last.at("server"), last.at("file"), last.at("position")};
        }
        return bookmark;
      });
}

Checkpoint Bookmark::checkpoint() const {
  Json fields{{"gtids", passed.text()}};
  if (resumes_after.boundary() != passed.boundary()) fields["resumes_after"] = resumes_after.text();
  if (evidence) {
    fields["evidence"] = {{"gtid", evidence->gtid.text()},
                          {"time", evidence->time.time_since_epoch().count()},
                          {"server", evidence->server},
                          {"file", evidence->file},
                          {"position", evidence->position}};
  }
  return {passed.boundary(), versioned(fields)};
}

std::set<std::string> load_writers(const Notes& notes) {
  const auto text = notes.load();
  if (!text) return {};
  return stored::parse(*text, notes.place, kRecordFormat, kRecordFix, [](const Json& document) {
    return document.value("writers", std::set<std::string>{});
  });
}

void save_writers(const std::set<std::string>& writers, const Notes& notes) {
  notes.save(versioned({{"writers", writers}}));
}

KeptTables load_kept_tables(const Notes& notes) {
  const auto text = notes.load();
  if (!text) return {};
  return stored::parse(*text, notes.place, kRecordFormat, kNamesFix, [](const Json& document) {
    KeptTables kept;
    for (const Json& entry : stored::optional_field(document, "renamed_tables"))
      kept.renamed.push_back(table_in(entry));
    for (const Json& entry : stored::optional_field(document, "followed_tables"))
      kept.followed.push_back(table_in(entry));
    return kept;
  });
}

std::optional<std::string> notes_of(const KeptTables& kept) {
  Json fields = Json::object();
  for (const KnownTable& table : kept.renamed)
    fields["renamed_tables"].push_back(table_json(table));
  for (const KnownTable& table : kept.followed)
    fields["followed_tables"].push_back(table_json(table));
  return fields.empty() ? std::nullopt : std::optional{versioned(fields)};
}

}  // namespace tidemark::mysql
