#include <nlohmann/json.hpp>
#include <numeric>

#include "api/status_report.h"
#include "format/temporal.h"
#include "os/log.h"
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
  const auto slot = wal ? wal->slot : std::nullopt;
  return {{"address", postgres::address_of(config.source.endpoint.url)},
          {"slot", config.source.slot},
          {"reachable", wal && !status.source_trouble},
          {"standby", wal && wal->standby},
          {"wal_end", position_json(wal ? std::max(wal->flushed, status.received) : Lsn{})},
          {"slot_active", slot && slot->active},
          {"wal_status", slot ? Json(slot->wal_status) : Json(nullptr)},
          {"retained_bytes", slot ? Json(slot->retained) : Json(nullptr)},
          {"safe_wal_bytes", slot ? or_null(slot->safe_wal_size) : Json(nullptr)},
          {"wal_budget_bytes", or_null(assessment.wal_budget)}};
}

Json sinks_json(const Config& config, const Status& status, const Assessment& assessment) {
  Json sinks = Json::array();
  for (std::size_t i = 0; i < config.sinks.size(); ++i) {
    const SinkFigures& sink = status.sinks[i];
    const char* state = sink.trouble.empty() ? "ok" : "retrying";
    if (assessment.stuck[i]) state = "stuck";
    if (status.phase == Phase::Stopped || status.phase == Phase::StandingBy ||
        status.phase == Phase::Starting)
      state = "closed";
    sinks.push_back({{"name", config.sinks[i].name},
                     {"destination", config.sinks[i].sink->destination()},
                     {"state", state},
                     {"accepted", position_json(sink.accepted)},
                     {"durable", position_json(sink.durable)},
                     {"lag_bytes", or_null(bytes_behind(status, sink.durable))},
                     {"retries", sink.retries},
                     {"dead_letters", config.sinks[i].dead_letters->load()}});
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

Json load_json(const std::optional<LoadFigures>& load) {
  if (!load) return nullptr;
  return {{"kind", load->backfilled ? "backfill" : "load"},
          {"table", load->backfilled ? Json(load->backfilled->text()) : Json(nullptr)},
          {"fraction", or_null(load->fraction)},
          {"rows", load->rows}};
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

std::string status_json(const Config& config, const Status& status) {
  const Assessment assessment = assess(config, status, Clock::now());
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
       {{"received", position_json(status.received)},
        {"accepted", position_json(status.everywhere(&SinkFigures::accepted))},
        {"durable", position_json(status.everywhere(&SinkFigures::durable))},
        {"confirmed", position_json(status.confirmed)}}},
      {"lag",
       {{"bytes", or_null(assessment.lag_bytes)},
        {"seconds",
         assessment.lag_bytes ? Json(std::chrono::duration<double>{lag}.count()) : Json(nullptr)}}},
      {"held_by", held_by},
      {"sinks", sinks_json(config, status, assessment)},
      {"tables", tables_json(status, assessment)},
      {"rows", rows},
      {"bytes", bytes},
      {"load", load_json(status.load)},
      {"errors", errors_json()}};
  return document.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace tidemark::api
