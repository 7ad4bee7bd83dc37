#include "state/state_json.h"

#include "state/format_1.h"

namespace tidemark {
namespace {

using stored::choice_in;
using stored::elements;
using stored::Json;
using stored::name_in;
using stored::optional_field;
using stored::parsed;
using stored::whole_number;

Json encode_job(const CopyJob& job) {
  return {{"id", job.id},
          {"placement", job.placement},
          {"required", job.required},
          {"removal", job.removal},
          {"where", job.condition},
          {"keys_file", job.keys_file},
          {"rate", job.rate},
          {"step", job.step},
          {"has_truncated", job.has_truncated},
          {"cursor", job.cursor},
          {"rows", job.rows},
          {"point", job.point.text()},
          {"precedes_stream", job.precedes_stream}};
}

CopyJob decode_job(const Json& job) {
  return {job.at("id"),
          choice_in(job.at("placement"), CopyJob::Placement::InStream),
          job.at("required"),
          choice_in(job.at("removal"), Removal::Truncate),
          job.at("where"),
          job.at("keys_file"),
          whole_number<std::uint64_t>(job.at("rate")),
          choice_in(job.at("step"), CopyJob::Step::Done),
          job.at("has_truncated"),
          job.at("cursor"),
          whole_number<std::uint64_t>(job.at("rows")),
          parsed<Lsn>(job.at("point")).value_or(Lsn{}),
          job.value("precedes_stream", false)};
}

// What is empty is left out, because there may be thousands.
Json encode_copy(const TableName& name, const CopyRecord& record) {
  const CopyIdentity& identity = record.identity;
  Json copy{{"schema", name.schema},
            {"table", name.table},
            {"relation", identity.relation},
            {"listing", identity.listing}};
  if (!identity.rename.empty()) copy["rename"] = identity.rename;
  if (!identity.variant.empty()) copy["variant"] = identity.variant;
  if (!identity.rules.empty()) copy["rules"] = identity.rules;
  if (!identity.inputs.empty()) copy["inputs"] = identity.inputs;
  if (!identity.locators.empty()) copy["locators"] = identity.locators;
  for (const auto& [column, at] : identity.handed_over) copy["handed_over"][column] = at.text();
  if (identity.place) copy["place"] = *identity.place;
  if (const CopyJob* const job = record.job()) copy["job"] = encode_job(*job);
  if (record.is_left_out()) copy["left_out"] = {{"was_incomplete", record.is_incomplete()}};
  if (record.copied_at) copy["copied_at"] = record.copied_at->text();
  if (record.mark) copy["mark"] = record.mark->text();
  if (record.skip_below != Lsn{}) copy["skip_below"] = record.skip_below.text();
  if (record.fill_below != Lsn{}) copy["fill_below"] = record.fill_below.text();
  if (const auto& drift = record.new_drift) {
    copy["new_drift"] = {{"reason", drift->reason},
                         {"removal", drift->removal},
                         {"only_mirrors", drift->only_mirrors},
                         {"uncertain", drift->uncertain},
                         {"only_adds", drift->only_adds},
                         {"rewritten", drift->rewritten}};
    if (drift->must_be_checked) copy["new_drift"]["must_be_checked"] = true;
  }
  if (!record.drift.empty()) copy["drift"] = record.drift;
  if (record.drift_left_rows) copy["drift_left_rows"] = true;
  if (record.was_renamed) copy["was_renamed"] = true;
  if (!record.rebuild.empty()) copy["rebuild"] = record.rebuild;
  if (!record.announced_shape.empty()) copy["announced_shape"] = record.announced_shape;
  if (record.had_other_rules) copy["had_other_rules"] = true;
  return copy;
}

CopyRecord decode_copy(const Json& copy) {
  CopyRecord record{
      .identity = {whole_number<Oid>(copy.at("relation")),
                   whole_number<std::uint64_t>(copy.at("listing")), copy.value("rename", ""),
                   copy.value("variant", ""), copy.value("rules", "")},
      .copied_at = parsed<Lsn>(optional_field(copy, "copied_at")),
      .mark = parsed<Position>(optional_field(copy, "mark")),
      .skip_below = parsed<Lsn>(optional_field(copy, "skip_below")).value_or(Lsn{}),
      .fill_below = parsed<Lsn>(optional_field(copy, "fill_below")).value_or(Lsn{}),
      .drift = copy.value("drift", ""),
      .drift_left_rows = copy.value("drift_left_rows", false),
      .was_renamed = copy.value("was_renamed", false),
      .rebuild = copy.value("rebuild", ""),
      .announced_shape = copy.value("announced_shape", ""),
      .had_other_rules = copy.value("had_other_rules", false)};
  record.identity.inputs = copy.value("inputs", record.identity.inputs);
  record.identity.locators = copy.value("locators", record.identity.locators);
  for (const auto& [column, at] : copy.value("handed_over", std::map<std::string, Json>{}))
    record.identity.handed_over[column] = parsed<Lsn>(at).value_or(Lsn{});
  if (copy.contains("place")) record.identity.place = copy.at("place").get<std::string>();
  if (copy.contains("job")) record.state = decode_job(copy.at("job"));
  if (copy.contains("left_out"))
    record.state = CopyRecord::LeftOut{copy.at("left_out").at("was_incomplete")};
  if (const Json& drift = optional_field(copy, "new_drift"); !drift.is_null()) {
    record.new_drift = {drift.at("reason"),
                        choice_in(drift.at("removal"), Removal::Truncate),
                        drift.at("only_mirrors"),
                        drift.at("uncertain"),
                        drift.value("only_adds", false),
                        drift.value("rewritten", std::set<int>{}),
                        drift.value("must_be_checked", false)};
  }
  return record;
}

Json encode_lane(const std::string& name, const LaneRecord& lane) {
  Json sink{{"name", name},
            {"destination", lane.destination},
            {"can_be_rebuilt", lane.can_be_rebuilt},
            {"incarnation", lane.incarnation},
            {"cursor", stored::spelled(lane.cursor)},
            {"position", stored::spelled(lane.position)}};
  if (lane.epoch) sink["epoch"] = stored::epoch_json(*lane.epoch);
  if (lane.stream_break != LaneRecord::Break::None) sink["break"] = lane.stream_break;
  if (lane.shared_history) sink["shared_history"] = lane.shared_history->text();
  if (lane.former_cursor) sink["former_cursor"] = lane.former_cursor->text();
  if (lane.removed_at) sink["removed_at"] = lane.removed_at->time_since_epoch().count();
  if (lane.is_paused) sink["paused"] = true;
  if (const auto& trouble = lane.trouble)
    sink["trouble"] = {{"cause", trouble->cause}, {"fix", trouble->fix}, {"row", trouble->row_id}};
  if (!lane.skipped_rows.empty()) sink["skipped_rows"] = lane.skipped_rows;
  if (!lane.missed_events.empty()) sink["missed_events"] = lane.missed_events;
  if (!lane.path_steps_left.empty()) sink["path_steps_left"] = lane.path_steps_left;
  return sink;
}

LaneRecord decode_lane(const Json& sink) {
  LaneRecord lane{.destination = sink.at("destination"),
                  .can_be_rebuilt = sink.at("can_be_rebuilt"),
                  .incarnation = sink.at("incarnation"),
                  .cursor = parsed<Lsn>(sink.at("cursor")),
                  .position = parsed<Position>(sink.at("position")),
                  .shared_history = parsed<Lsn>(optional_field(sink, "shared_history")),
                  .former_cursor = parsed<Lsn>(optional_field(sink, "former_cursor")),
                  .is_paused = sink.value("paused", false),
                  .skipped_rows = sink.value("skipped_rows", std::set<std::string>{})};
  lane.missed_events = sink.value("missed_events", lane.missed_events);
  if (sink.contains("path_steps_left")) sink.at("path_steps_left").get_to(lane.path_steps_left);
  if (sink.contains("epoch")) lane.epoch = stored::epoch_from(sink.at("epoch"));
  if (sink.contains("break"))
    lane.stream_break = choice_in(sink.at("break"), LaneRecord::Break::Replay);
  if (sink.contains("removed_at"))
    lane.removed_at =
        Timestamp{Timestamp::duration{whole_number<std::int64_t>(sink.at("removed_at"))}};
  if (const Json& trouble = optional_field(sink, "trouble"); !trouble.is_null())
    lane.trouble = {trouble.at("cause"), trouble.at("fix"), trouble.at("row")};
  return lane;
}

Json encode_checkpoint(const std::optional<Checkpoint>& checkpoint) {
  if (!checkpoint) return nullptr;
  return {{"offset", checkpoint->offset.text()}, {"bookmark", checkpoint->bookmark}};
}

std::optional<Checkpoint> decode_checkpoint(const Json& fields) {
  if (fields.is_null()) return std::nullopt;
  return Checkpoint{parsed<Lsn>(fields.at("offset")).value_or(Lsn{}), fields.at("bookmark")};
}

Json encode_problem(const TableProblem& problem) {
  return {{"schema", problem.table.schema},
          {"table", problem.table.table},
          {"cause", problem.cause},
          {"fix", problem.fix},
          {"is_followed", problem.is_followed}};
}

TableProblem decode_problem(const Json& problem) {
  return {name_in(problem), problem.at("cause"), problem.at("fix"), problem.at("is_followed")};
}

template <typename ListCopies>
Json encode_progress(const State& state, ListCopies list_copies) {
  Json sinks = Json::array();
  for (const auto& [name, sink] : state.sinks) {
    Json entry = encode_lane(name, sink.lane);
    list_copies(name, sink, entry["tables"] = Json::array());
    sinks.push_back(std::move(entry));
  }
  return {{"released", encode_checkpoint(state.released)},
          {"last_read", encode_checkpoint(state.last_read)},
          {"outlives_failover", state.outlives_failover},
          {"sinks", std::move(sinks)}};
}

}  // namespace

Json encode_state(const State& state) {
  Json document =
      encode_progress(state, [](const std::string&, const SinkRecord& sink, Json& list) {
        for (const auto& [table, record] : sink.tables) list.push_back(encode_copy(table, record));
      });
  document["epoch"] = stored::epoch_json(state.epoch);
  if (state.former_epoch) document["former_epoch"] = stored::epoch_json(*state.former_epoch);
  for (const TableProblem& problem : state.table_problems)
    document["table_problems"].push_back(encode_problem(problem));
  for (const auto& [name, sink] : state.sinks) {
    for (const TableProblem& problem : sink.unheld) {
      Json entry = encode_problem(problem);
      entry["sink"] = name;
      document["unheld_tables"].push_back(std::move(entry));
    }
  }
  document["source"] = Json::parse(state.source);
  return document;
}

State decode_state(const Json& document) {
  if (document.at("format") == 1) return decode_format_1(document);
  State state{.source = document.at("source").dump(),
              .epoch = stored::epoch_from(document.at("epoch"))};
  if (document.contains("former_epoch"))
    state.former_epoch = stored::epoch_from(document.at("former_epoch"));
  for (const Json& problem : optional_field(document, "table_problems"))
    state.table_problems.push_back(decode_problem(problem));
  for (const Json& problem : optional_field(document, "unheld_tables"))
    state.sinks[problem.at("sink").get<std::string>()].unheld.push_back(decode_problem(problem));
  apply_changes(document, state);
  return state;
}

Json encode_changes(const State& state, const std::set<CopyName>& copies) {
  return encode_progress(state, [&](const std::string& name, const SinkRecord& sink, Json& list) {
    for (auto copy = copies.lower_bound({name, {}}); copy != copies.end() && copy->first == name;
         ++copy)
      list.push_back(encode_copy(copy->second, sink.tables.at(copy->second)));
  });
}

void apply_changes(const Json& document, State& state) {
  state.released = decode_checkpoint(document.at("released"));
  state.last_read = decode_checkpoint(optional_field(document, "last_read"));
  state.outlives_failover = document.at("outlives_failover");
  for (const Json& sink : elements(document.at("sinks"))) {
    SinkRecord& record = state.sinks[sink.at("name").get<std::string>()];
    record.lane = decode_lane(sink);
    for (const Json& copy : elements(sink.at("tables")))
      record.tables[name_in(copy)] = decode_copy(copy);
  }
}

}  // namespace tidemark
