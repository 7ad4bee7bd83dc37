#include "sources/postgres/stream_record.h"

#include "os/stored_json.h"

namespace tidemark::postgres {
namespace {

using stored::elements;
using stored::Json;
using stored::name_in;
using stored::optional_field;
using stored::whole_number;

constexpr unsigned kRecordFormat = 1;

// Arrays, because there may be thousands.
Json encode_layout(const TableName& name, const TableLayout& layout) {
  Json columns = Json::array();
  for (const auto& [number, column] : layout.columns)
    columns.push_back({number, column.name, column.type, column.altered_in});
  Json leaves = Json::array();
  for (const auto& [oid, leaf] : layout.leaves)
    leaves.push_back({oid, leaf.filenode, leaf.had_rows, leaf.attached_in});
  Json entry{
      {"schema", name.schema}, {"table", name.table},           {"oid", layout.oid},
      {"key", layout.key},     {"columns", std::move(columns)}, {"leaves", std::move(leaves)}};
  if (layout.doubted_through != Lsn{}) entry["doubted_through"] = layout.doubted_through.text();
  if (layout.ancestors) entry["ancestors"] = Json::array();
  for (const TableName& above : layout.ancestors.value_or(std::vector<TableName>{}))
    entry["ancestors"].push_back({{"schema", above.schema}, {"table", above.table}});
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
  for (const Json& column : elements(entry.at("columns"))) {
    layout.columns[whole_number<int>(column.at(0))] = {
        column.at(1), whole_number<Oid>(column.at(2)), whole_number<Xid>(column.at(3))};
  }
  layout.doubted_through =
      stored::parsed<Lsn>(optional_field(entry, "doubted_through")).value_or(Lsn{});
  for (const Json& leaf : elements(entry.at("leaves")))
    layout.leaves[whole_number<Oid>(leaf.at(0))] = {whole_number<Oid>(leaf.at(1)), leaf.at(2),
                                                    whole_number<Xid>(leaf.at(3))};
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
                      .publication = whole_number<Oid>(document.at("publication"))};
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
  }
  record.upgraded_at = stored::parsed<Lsn>(optional_field(document, "upgraded_at")).value_or(Lsn{});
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
  }
  if (upgraded_at != Lsn{}) document["upgraded_at"] = upgraded_at.text();
  return document.dump();
}

}  // namespace tidemark::postgres
