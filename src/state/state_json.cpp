#include "state/state_json.h"

namespace tidemark {
namespace {

using postgres::TableLayout;
using stored::Json;
using stored::whole_number;

const Json::array_t& elements(const Json& list) { return list.get_ref<const Json::array_t&>(); }

const Json& optional_field(const Json& object, const char* name) {
  static const Json nothing;
  return object.contains(name) ? object.at(name) : nothing;
}

TableName name_in(const Json& entry) {
  return {entry.at("schema").get<std::string>(), entry.at("table").get<std::string>()};
}

template <typename Enum>
Enum choice_in(const Json& value, Enum last) {
  const auto number = whole_number<unsigned>(value);
  if (number > static_cast<unsigned>(last)) throw std::invalid_argument{"a choice is out of range"};
  return static_cast<Enum>(number);
}

Json encode_partial(const PartialLoad& load) {
  Json leaves = Json::array();
  for (const auto& [oid, pages] : load.leaves)
    leaves.push_back({{"oid", oid}, {"filenode", pages.filenode}, {"pages", pages.ranges}});
  return {{"point", load.point.text()}, {"leaves", std::move(leaves)}};
}

PartialLoad decode_partial(const Json& load) {
  PartialLoad partial{stored::parsed<Lsn>(load.at("point")).value_or(Lsn{})};
  for (const Json& leaf : elements(load.at("leaves"))) {
    postgres::PagesRead& pages = partial.leaves[whole_number<Oid>(leaf.at("oid"))];
    pages.filenode = whole_number<Oid>(leaf.at("filenode"));
    for (const Json& range : elements(leaf.at("pages")))
      pages.add(whole_number<std::uint32_t>(range.at(0)), whole_number<std::uint32_t>(range.at(1)));
  }
  return partial;
}

Json encode_backfill(const Backfill& job) {
  return {{"id", job.id},           {"required", job.required},           {"removal", job.removal},
          {"where", job.condition}, {"keys_file", job.keys_file},         {"rate", job.rate},
          {"step", job.step},       {"has_truncated", job.has_truncated}, {"cursor", job.cursor},
          {"rows", job.rows}};
}

Backfill decode_backfill(const Json& job) {
  return {job.at("id"),
          job.at("required"),
          choice_in(job.at("removal"), Backfill::Removal::Truncate),
          job.at("where"),
          job.at("keys_file"),
          whole_number<std::uint64_t>(job.at("rate")),
          choice_in(job.at("step"), Backfill::Step::Done),
          job.at("has_truncated"),
          job.at("cursor"),
          whole_number<std::uint64_t>(job.at("rows"))};
}

Json encode_table(const TableName& name, const TableRecord& record) {
  Json table{{"schema", name.schema},       {"table", name.table},
             {"oid", record.oid},           {"listing", record.listing},
             {"rename", record.rename},     {"left_out", record.left_out},
             {"load_due", record.load_due}, {"loaded_at", stored::spelled(record.loaded_at)}};
  if (!record.variant.empty()) table["variant"] = record.variant;
  if (!record.rules.empty()) table["rules"] = record.rules;
  if (record.shared) table["shared"] = true;
  if (!record.drift.empty()) table["drift"] = record.drift;
  if (record.drift_left_rows) table["drift_left_rows"] = true;
  if (record.mark) table["mark"] = record.mark->text();
  if (record.settled_below != Lsn{}) table["settled_below"] = record.settled_below.text();
  if (record.mend_below != Lsn{}) table["mend_below"] = record.mend_below.text();
  if (record.partial && record.partial->leaves.empty()) {
    table["load_point"] = record.partial->point.text();
  } else if (record.partial) {
    table["partial"] = encode_partial(*record.partial);
  }
  if (record.backfill) table["backfill"] = encode_backfill(*record.backfill);
  return table;
}

TableRecord decode_table(const Json& table) {
  TableRecord record{
      .oid = whole_number<Oid>(table.at("oid")),
      .listing = whole_number<std::uint64_t>(table.at("listing")),
      .rename = table.at("rename").get<std::string>(),
      .variant = table.value("variant", ""),
      .rules = table.value("rules", ""),
      .left_out = table.at("left_out").get<bool>(),
      .load_due = table.at("load_due").get<bool>(),
      .loaded_at = stored::parsed<Lsn>(table.at("loaded_at")),
      .mark = stored::parsed<Position>(optional_field(table, "mark")),
      .settled_below = stored::parsed<Lsn>(optional_field(table, "settled_below")).value_or(Lsn{}),
      .mend_below = stored::parsed<Lsn>(optional_field(table, "mend_below")).value_or(Lsn{})};
  record.shared = table.value("shared", false);
  record.drift = table.value("drift", "");
  record.drift_left_rows = table.value("drift_left_rows", false);
  if (const auto point = stored::parsed<Lsn>(optional_field(table, "load_point")))
    record.partial = PartialLoad{*point};
  if (table.contains("partial")) record.partial = decode_partial(table.at("partial"));
  if (table.contains("backfill")) record.backfill = decode_backfill(table.at("backfill"));
  return record;
}

// Arrays, because there may be thousands and the state is saved several times a second.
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
  return layout;
}

}  // namespace

Json encode_state(const State& state) {
  Json sinks = Json::array();
  for (const auto& [name, sink] : state.sinks) {
    Json tables = Json::array();
    for (const auto& [table, record] : sink.tables) tables.push_back(encode_table(table, record));
    sinks.push_back({{"name", name},
                     {"incarnation", sink.incarnation},
                     {"position", stored::spelled(sink.position)},
                     {"tables", std::move(tables)}});
  }
  Json layouts = Json::array();
  for (const auto& [name, layout] : state.layouts) layouts.push_back(encode_layout(name, layout));
  return {{"system_id", state.server.system_id},
          {"database", state.server.database},
          {"timeline", state.timeline},
          {"slot", state.slot},
          {"publication", state.publication},
          {"epoch", stored::epoch_json(state.epoch)},
          {"offered", stored::spelled(state.offered)},
          {"guarded", state.guarded},
          {"sinks", std::move(sinks)},
          {"layouts", std::move(layouts)}};
}

State decode_state(const Json& document) {
  State state{.server = {document.at("system_id").get<std::string>(),
                         whole_number<Oid>(document.at("database"))},
              .timeline = whole_number<std::uint32_t>(document.at("timeline")),
              .slot = document.at("slot").get<std::string>(),
              .publication = whole_number<Oid>(document.at("publication")),
              .epoch = stored::epoch_from(document.at("epoch")),
              .offered = stored::parsed<Lsn>(document.at("offered")),
              .guarded = document.value("guarded", false)};
  for (const Json& sink : elements(document.at("sinks"))) {
    SinkRecord& record = state.sinks[sink.at("name").get<std::string>()];
    record = {.incarnation = sink.at("incarnation").get<std::string>(),
              .position = stored::parsed<Position>(sink.at("position"))};
    for (const Json& table : elements(sink.at("tables")))
      record.tables[name_in(table)] = decode_table(table);
  }
  for (const Json& layout : optional_field(document, "layouts"))
    state.layouts[name_in(layout)] = decode_layout(layout);
  return state;
}

}  // namespace tidemark
