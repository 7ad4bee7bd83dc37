#include "sources/postgres/stream_record.h"

#include <array>

#include "os/stored_json.h"

namespace tidemark::postgres {
namespace {

using stored::elements;
using stored::Json;
using stored::name_in;
using stored::optional_field;
using stored::whole_number;

constexpr unsigned kRecordFormat = 1;

using Attributes = std::map<int, TableLayout::Attribute>;

// Arrays, because there may be thousands.
Json encode_columns(const Attributes& columns) {
  Json list = Json::array();
  for (const auto& [number, column] : columns)
    list.push_back({number, column.name, column.type, column.altered_in});
  return list;
}

Attributes decode_columns(const Json& list) {
  Attributes columns;
  for (const Json& column : list) {
    columns[whole_number<int>(column.at(0))] = {column.at(1), whole_number<Oid>(column.at(2)),
                                                whole_number<Xid>(column.at(3))};
  }
  return columns;
}

TableLayout::Leaf decode_leaf(const Json& fields) {
  TableLayout::Leaf leaf{whole_number<Oid>(fields.at(1)), fields.at(2),
                         whole_number<Xid>(fields.at(3))};
  if (fields.size() > 4) leaf.path = whole_number<std::uint64_t>(fields.at(4));
  if (fields.size() > 5) {
    leaf.doubted = whole_number<Xid>(fields.at(5));
    leaf.doubts_earlier = fields.at(6);
  }
  if (fields.size() > 7) leaf.awaited_writer = whole_number<Xid>(fields.at(7));
  return leaf;
}

constexpr std::array kPositions{
    std::pair{"doubted_through", &TableLayout::doubted_through},
    std::pair{"tree_changed_at", &TableLayout::tree_changed_at},
    std::pair{"values_mended_at", &TableLayout::values_mended_at},
    std::pair{"rows_mended_at", &TableLayout::rows_mended_at},
    std::pair{"logged_values_mended_at", &TableLayout::logged_values_mended_at},
    std::pair{"logged_rows_mended_at", &TableLayout::logged_rows_mended_at}};

Json encode_layout(const TableName& name, const TableLayout& layout) {
  Json columns = encode_columns(layout.columns);
  Json leaves = Json::array();
  for (const auto& [oid, leaf] : layout.leaves) {
    Json fields{oid, leaf.filenode, leaf.had_rows, leaf.attached_in, leaf.path.value_or(0)};
    if (leaf.doubted != 0 || leaf.awaited_writer != 0)
      fields.insert(fields.end(), {leaf.doubted, leaf.doubts_earlier});
    if (leaf.awaited_writer != 0) fields.push_back(leaf.awaited_writer);
    leaves.push_back(std::move(fields));
  }
  Json entry{
      {"schema", name.schema}, {"table", name.table},           {"oid", layout.oid},
      {"key", layout.key},     {"columns", std::move(columns)}, {"leaves", std::move(leaves)}};
  for (const auto& [key, position] : kPositions) {
    if (layout.*position != Lsn{}) entry[key] = (layout.*position).text();
  }
  entry["last_number"] = layout.last_number;
  if (!layout.former_columns.empty())
    entry["former_columns"] = encode_columns(layout.former_columns);
  if (layout.awaited_truncate != 0) entry["awaited_truncate"] = layout.awaited_truncate;
  if (layout.ancestors) entry["ancestors"] = Json::array();
  for (const TableName& above : layout.ancestors.value_or(std::vector<TableName>{}))
    entry["ancestors"].push_back(stored::name_json(above));
  if (!layout.declared_key.empty()) entry["declared_key"] = layout.declared_key;
  if (!layout.not_null.empty()) entry["not_null"] = layout.not_null;
  if (layout.logs_whole_rows) entry["logs_whole_rows"] = true;
  if (layout.gone_at) entry["gone_at"] = layout.gone_at->text();
  for (const auto& [oid, noticed] : layout.predecessors)
    entry["predecessors"].push_back({oid, noticed.text()});
  return entry;
}

TableLayout decode_layout(const Json& entry) {
  TableLayout layout{.oid = whole_number<Oid>(entry.at("oid")),
                     .key = entry.at("key").get<std::set<int>>()};
  layout.columns = decode_columns(elements(entry.at("columns")));
  layout.former_columns = decode_columns(optional_field(entry, "former_columns"));
  layout.last_number = entry.value("last_number", 0);
  layout.awaited_truncate = entry.value("awaited_truncate", Xid{});
  for (const auto& [key, position] : kPositions)
    layout.*position = stored::parsed<Lsn>(optional_field(entry, key)).value_or(Lsn{});
  for (const Json& leaf : elements(entry.at("leaves")))
    layout.leaves[whole_number<Oid>(leaf.at(0))] = decode_leaf(leaf);
  if (const Json& ancestors = optional_field(entry, "ancestors"); !ancestors.is_null()) {
    std::vector<TableName>& names = layout.ancestors.emplace();
    for (const Json& above : elements(ancestors)) names.push_back(name_in(above));
  }
  for (const Json& number : optional_field(entry, "declared_key"))
    layout.declared_key.push_back(whole_number<int>(number));
  for (const Json& number : optional_field(entry, "not_null"))
    layout.not_null.insert(whole_number<int>(number));
  layout.logs_whole_rows = optional_field(entry, "logs_whole_rows") == true;
  layout.gone_at = stored::parsed<Lsn>(optional_field(entry, "gone_at"));
  for (const Json& table : optional_field(entry, "predecessors")) {
    layout.predecessors[whole_number<Oid>(table.at(0))] =
        stored::parsed<Lsn>(table.at(1)).value_or(Lsn{});
  }
  return layout;
}

StreamRecord decode_record(const Json& document) {
  StreamRecord record{.server = {document.at("system_id").get<std::string>(),
                                 whole_number<Oid>(document.at("database"))},
                      .slot = document.at("slot").get<std::string>(),
                      .publication = whole_number<Oid>(document.at("publication")),
                      .started_at = document.value("started_at", "")};
  if (const Json& settings = optional_field(document, "settings"); !settings.is_null()) {
    record.settings = {whole_number<Oid>(settings.at("owner")), settings.at("options"),
                       whole_number<std::uint32_t>(settings.at("revision")),
                       whole_number<std::uint32_t>(settings.at("doubted_revision"))};
  }
  for (const Json& layout : optional_field(document, "layouts"))
    record.layouts[name_in(layout)] = decode_layout(layout);
  for (const Json& layout : optional_field(document, "gone"))
    record.gone[name_in(layout)] = decode_layout(layout);
  for (const Json& entry : optional_field(document, "listings")) {
    record.listings[name_in(entry)] = {whole_number<std::uint64_t>(entry.at("in_catalog")),
                                       whole_number<std::uint64_t>(entry.at("known"))};
    if (const Json& naming = optional_field(entry, "naming"); !naming.is_null()) {
      record.listings[name_in(entry)].naming = {whole_number<Oid>(naming.at(0)),
                                                whole_number<Oid>(naming.at(1)),
                                                whole_number<std::uint32_t>(naming.at(2))};
    }
  }
  record.upgraded_at = stored::parsed<Lsn>(optional_field(document, "upgraded_at")).value_or(Lsn{});
  for (const Json& type : optional_field(document, "types"))
    record.types[whole_number<Oid>(type.at(0))] = type.at(1).get<TypeParts>();
  for (const Json& type : optional_field(document, "field_versions"))
    record.field_versions[whole_number<Oid>(type.at(0))] = whole_number<std::uint64_t>(type.at(1));
  record.horizon = document.value("horizon", Xid{});
  for (const Json& restart : optional_field(document, "restarts"))
    record.restarts.insert(stored::parsed<Lsn>(restart).value_or(Lsn{}));
  for (const Json& entry : optional_field(document, "documents")) {
    record.documents[name_in(entry)] = {entry.at("digest"),
                                        entry.at("columns").get<std::vector<std::string>>(),
                                        entry.value("code", ""), entry.value("code_versions", "")};
  }
  return record;
}

}  // namespace

std::optional<StreamRecord> StreamRecord::of(const SourceMemory& memory) {
  if (memory.record.empty()) return std::nullopt;
  return stored::parse(memory.record, "the source's part of state.json", kRecordFormat,
                       "restore this state, or delete it to have every table loaded again",
                       decode_record);
}

std::string StreamRecord::text() const {
  Json document{{"format", kRecordFormat},
                {"system_id", server.system_id},
                {"database", server.database},
                {"slot", slot},
                {"publication", publication}};
  if (!started_at.empty()) document["started_at"] = started_at;
  if (settings) {
    document["settings"] = {{"owner", settings->owner},
                            {"options", settings->options},
                            {"revision", settings->revision},
                            {"doubted_revision", settings->doubted_revision}};
  }
  Json& list = document["layouts"] = Json::array();
  for (const auto& [name, layout] : layouts) list.push_back(encode_layout(name, layout));
  for (const auto& [name, layout] : gone) document["gone"].push_back(encode_layout(name, layout));
  for (const auto& [name, listing] : listings) {
    document["listings"].push_back({{"schema", name.schema},
                                    {"table", name.table},
                                    {"in_catalog", listing.in_catalog},
                                    {"known", listing.known}});
    if (const auto& [table, owner, named_in] = listing.naming; table != 0)
      document["listings"].back()["naming"] = Json::array({table, owner, named_in});
  }
  if (upgraded_at != Lsn{}) document["upgraded_at"] = upgraded_at.text();
  for (const auto& [oid, parts] : types) document["types"].push_back(Json::array({oid, parts}));
  for (const auto& [oid, sum] : field_versions)
    document["field_versions"].push_back(Json::array({oid, sum}));
  if (horizon != 0) document["horizon"] = horizon;
  for (const Lsn restart : restarts) document["restarts"].push_back(restart.text());
  for (const auto& [name, working] : documents) {
    document["documents"].push_back({{"schema", name.schema},
                                     {"table", name.table},
                                     {"digest", working.digest},
                                     {"columns", working.columns},
                                     {"code", working.code},
                                     {"code_versions", working.code_versions}});
  }
  return document.dump();
}

}  // namespace tidemark::postgres
