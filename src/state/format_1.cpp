#include "state/format_1.h"

#include "core/text.h"

namespace tidemark {
namespace {

stored::Json source_record_in(const stored::Json& document) {
  stored::Json record{{"format", 1}};
  for (const char* const field : {"system_id", "database", "slot", "publication"})
    record[field] = document.at(field);
  if (document.contains("layouts")) record["layouts"] = document.at("layouts");
  return record;
}

Lsn offset_in(const stored::Json& object, const char* field) {
  return stored::parsed<Lsn>(stored::optional_field(object, field)).value_or(Lsn{});
}

CopyJob backfill_in(const stored::Json& job) {
  return {.id = job.at("id"),
          .required = job.at("required"),
          .removal = stored::choice_in(job.at("removal"), Removal::Truncate),
          .condition = job.at("where"),
          .keys_file = job.at("keys_file"),
          .rate = stored::whole_number<std::uint64_t>(job.at("rate")),
          .step = stored::choice_in(job.at("step"), CopyJob::Step::Done),
          .has_truncated = job.at("has_truncated"),
          .cursor = job.at("cursor"),
          .rows = stored::whole_number<std::uint64_t>(job.at("rows"))};
}

// A load was recorded only once the sink might hold its rows.
CopyJob load_in(const stored::Json& table) {
  CopyJob job{.placement = CopyJob::Placement::Snapshot,
              .required = true,
              .removal = Removal::Truncate,
              .point = offset_in(table, "load_point")};
  if (!table.contains("partial")) return job;
  job.point = offset_in(table.at("partial"), "point");
  std::vector<std::string> leaves;
  const auto number = [](const stored::Json& value) {
    return std::to_string(stored::whole_number<std::uint32_t>(value));
  };
  for (const stored::Json& leaf : stored::elements(table.at("partial").at("leaves"))) {
    std::string& text =
        leaves.emplace_back(number(leaf.at("oid")) + ' ' + number(leaf.at("filenode")));
    for (const stored::Json& range : stored::elements(leaf.at("pages")))
      text += ' ' + number(range.at(0)) + ' ' + number(range.at(1));
  }
  job.cursor = join(leaves, ",");
  return job;
}

CopyRecord copy_in(const stored::Json& table) {
  CopyRecord record{
      .identity = {stored::whole_number<Oid>(table.at("oid")),
                   stored::whole_number<std::uint64_t>(table.at("listing")), table.at("rename"),
                   table.value("variant", ""), table.value("rules", "")},
      .copied_at = stored::parsed<Lsn>(table.at("loaded_at")),
      .mark = stored::parsed<Position>(stored::optional_field(table, "mark")),
      .skip_below = std::max(offset_in(table, "loaded_at"), offset_in(table, "settled_below")),
      .fill_below = offset_in(table, "mend_below"),
      .drift = table.value("drift", ""),
      .drift_left_rows = table.value("drift_left_rows", false)};
  if (table.at("left_out").get<bool>()) {
    record.state = CopyRecord::LeftOut{table.at("load_due")};
  } else if (table.at("load_due").get<bool>()) {
    const CopyJob load = load_in(table);
    record.skip_below = std::max(record.skip_below, load.point);
    record.state = load;
  } else if (table.contains("backfill")) {
    record.state = backfill_in(table.at("backfill"));
  }
  return record;
}

}  // namespace

// What was offered was durable in every sink, so each lane's cursor starts there.
State decode_format_1(const stored::Json& document) {
  State state{.source = source_record_in(document).dump(),
              .epoch = stored::epoch_from(document.at("epoch")),
              .outlives_failover = document.value("guarded", false)};
  const auto offered = stored::parsed<Lsn>(document.at("offered"));
  const auto timeline = stored::whole_number<std::uint32_t>(document.at("timeline"));
  if (offered) state.released = {*offered, std::to_string(timeline)};
  for (const stored::Json& sink : stored::elements(document.at("sinks"))) {
    SinkRecord& record = state.sinks[sink.at("name").get<std::string>()];
    record.lane = {.incarnation = sink.at("incarnation"),
                   .epoch = state.epoch,
                   .stream_break = offered ? LaneRecord::Break::None : LaneRecord::Break::NewStream,
                   .cursor = offered,
                   .position = stored::parsed<Position>(sink.at("position"))};
    for (const stored::Json& table : stored::elements(sink.at("tables")))
      record.tables[stored::name_in(table)] = copy_in(table);
  }
  return state;
}

}  // namespace tidemark
