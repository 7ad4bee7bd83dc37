#include <nlohmann/json.hpp>
#include <numeric>

#include "api/status_report.h"
#include "format/temporal.h"
#include "os/log.h"
#include "sources/registry.h"
#include "status/assessment.h"

namespace tidemark::api {
namespace {

using Json = nlohmann::ordered_json;

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json(nullptr);
}

Json position_json(Lsn lsn) { return lsn == Lsn{} ? Json(nullptr) : Json(lsn.text()); }

std::string time_text(Timestamp time) {
  Buffer text;
  write_iso_instant(text, time);
  return std::string{text.view()};
}

std::uint64_t total_of(const TableFigures::ByOperation& counts) {
  return std::reduce(counts.begin(), counts.end());
}

Json source_json(const Config& config, const Status& status, const Assessment& assessment) {
  const auto& wal = status.wal;
  const SourceKind& kind = source_kind(config.source.endpoint.url);
  const auto slot = wal ? wal->retention : std::nullopt;
  return {{"address", source_address(config.source.endpoint.url)},
          {"slot", config.source.slot},
          {"reachable", wal && !status.source_trouble},
          {"standby", wal && wal->standby},
          {"wal_end", position_json(wal ? std::max(wal->flushed, status.stream.received) : Lsn{})},
          {"slot_active", slot && slot->is_being_read},
          {"wal_status", slot ? Json(slot->status) : Json(nullptr)},
          {"retained_bytes", slot ? Json(slot->bytes) : Json(nullptr)},
          {"safe_wal_bytes", slot ? or_null(slot->margin) : Json(nullptr)},
          {"wal_budget_bytes", or_null(assessment.wal_budget)},
          {"kind", kind.name},
          {"log_name", kind.log_name},
          {"gtids", wal && kind.has_gtids ? Json(wal->position) : Json(nullptr)},
          {"log_margin_seconds",
           wal && wal->time_to_expiry
               ? Json(std::chrono::floor<std::chrono::seconds>(*wal->time_to_expiry).count())
               : Json(nullptr)}};
}

Json load_json(const std::optional<JobFigures>& load) {
  if (!load) return nullptr;
  return {{"kind", load->table ? "backfill" : "load"},
          {"table", load->table ? Json(load->table->text()) : Json(nullptr)},
          {"fraction", or_null(load->fraction)},
          {"rows", load->rows}};
}

const char* health_of(const Status& status, const SinkFigures& sink, bool is_stuck) {
  if (sink.state == LaneState::Paused) return "paused";
  if (sink.state == LaneState::Parked) return "parked";
  if (status.phase == Phase::Stopped || status.phase == Phase::StandingBy) return "closed";
  if (is_stuck) return "stuck";
  if (sink.failure || !sink.trouble.empty())
    return sink.state == LaneState::Closed ? "closed" : "retrying";
  return sink.state == LaneState::Closed || sink.state == LaneState::Opening ? "closed" : "ok";
}

Json error_json(const std::string& name, const SinkFigures& sink) {
  if (!sink.failure && sink.trouble.empty()) return nullptr;
  const LaneTrouble trouble = sink.failure.value_or(LaneTrouble{sink.trouble});
  const std::string fix =
      sink.state == LaneState::Parked ? fix_for_parked_lane(name, trouble) : trouble.fix;
  return {{"cause", trouble.cause}, {"fix", fix.empty() ? Json(nullptr) : Json(fix)}};
}

Json seconds_json(std::optional<Duration> time) {
  if (!time) return nullptr;
  return std::chrono::duration<double>{std::chrono::round<std::chrono::milliseconds>(*time)}
      .count();
}

Json sinks_json(const Config& config, const Status& status, const Assessment& assessment) {
  Json sinks = Json::array();
  for (std::size_t i = 0; i < config.sinks.size(); ++i) {
    const SinkFigures& sink = status.sinks[i];
    sinks.push_back({{"name", config.sinks[i].name},
                     {"destination", config.sinks[i].sink->destination()},
                     {"state", health_of(status, sink, assessment.stuck[i])},
                     {"lane", lane_state_name(sink.state)},
                     {"error", error_json(config.sinks[i].name, sink)},
                     {"accepted", position_json(sink.accepted)},
                     {"durable", position_json(sink.durable)},
                     {"lag_bytes", or_null(bytes_behind(status, sink.durable))},
                     {"lag_seconds", seconds_json(time_behind(status, sink, Clock::now()))},
                     {"journal_bytes", sink.journal_bytes},
                     {"let_go", sink.is_let_go},
                     {"load", load_json(sink.job)},
                     {"retries", sink.retries},
                     {"dead_letters", sink.dead_letters_total}});
  }
  return sinks;
}

Json tables_json(const Status& status, const Assessment& assessment) {
  // In the order of CopyFigures::Work.
  constexpr std::array kStates{"following", "backfilling", "backfilling", "loading", "wrong"};
  std::map<TableName, std::size_t> states;
  for (const auto& [name, copy] : status.copies) {
    const bool is_wrong =
        copy.work == CopyFigures::Work::None && assessment.wrong_copies.contains(name);
    states[name.second] = std::max(
        states[name.second], is_wrong ? kStates.size() - 1 : static_cast<std::size_t>(copy.work));
  }
  Json tables = Json::array();
  for (const auto& [name, state] : states) {
    const TableFigures& figures = status.tables.at(name);
    Json rows;
    for (std::size_t op = 0; op < figures.rows.size(); ++op)
      rows[std::string{op_name(static_cast<Op>(op))}] = figures.rows[op];
    tables.push_back({{"schema", name.schema},
                      {"table", name.table},
                      {"state", kStates.at(state)},
                      {"rows", std::move(rows)},
                      {"bytes", total_of(figures.bytes)}});
  }
  return tables;
}

Json errors_json() {
  Json errors = Json::array();
  for (const auto& [time, level, message] : log::recent_trouble()) {
    errors.push_back({{"time", time_text(time)},
                      {"level", level == log::Level::Error ? "error" : "warning"},
                      {"message", message}});
  }
  return errors;
}

}  // namespace

std::string status_json(const Status& status) {
  const Config& config = *status.config;
  const Assessment assessment = assess(status, Clock::now());
  std::uint64_t rows = 0;
  std::uint64_t bytes = 0;
  for (const auto& [name, table] : status.tables) {
    rows += total_of(table.rows);
    bytes += total_of(table.bytes);
  }
  Json held_by;
  if (const auto& holder = assessment.holder)
    held_by = {{"sink", config.sinks[holder->sink].name}, {"reason", holder->reason}};
  const auto lag = std::chrono::round<std::chrono::milliseconds>(assessment.lag_time);
  const Json document{
      {"format", 1},
      {"pipeline", config.name},
      {"version", TIDEMARK_VERSION},
      {"time", time_text(wall_clock_now())},
      {"phase", phase_name(status.phase)},
      {"ready", assessment.problems.empty()},
      {"problems", assessment.problems},
      {"warnings", assessment.warnings},
      {"source", source_json(config, status, assessment)},
      {"positions",
       {{"received", position_json(status.stream.received)},
        {"accepted", position_json(status.everywhere(&SinkFigures::accepted))},
        {"durable", position_json(status.everywhere(&SinkFigures::durable))},
        {"confirmed", position_json(status.stream.confirmed)}}},
      {"lag",
       {{"bytes", or_null(assessment.lag_bytes)},
        {"seconds",
         assessment.knows_lag ? Json(std::chrono::duration<double>{lag}.count()) : Json(nullptr)}}},
      {"held_by", held_by},
      {"journal",
       {{"bytes", status.journal_bytes},
        {"max_bytes", config.journal.max_size},
        {"holds_backlog", status.stream.is_journal_holding},
        {"full", status.stream.is_journal_full}}},
      {"sinks", sinks_json(config, status, assessment)},
      {"tables", tables_json(status, assessment)},
      {"rows", rows},
      {"bytes", bytes},
      {"load", load_json(status.foremost_job())},
      {"errors", errors_json()}};
  return document.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace tidemark::api
