#include <functional>
#include <nlohmann/json.hpp>
#include <numeric>

#include "api/status_report.h"
#include "format/temporal.h"
#include "os/log.h"
#include "sources/offset_words.h"
#include "sources/registry.h"
#include "status/assessment.h"
#include "status/jobs.h"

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

Json time_json(std::optional<Timestamp> time) {
  return time ? Json(time_text(*time)) : Json(nullptr);
}

Json text_or_null(const std::string& text) { return text.empty() ? Json(nullptr) : Json(text); }

Json words_json(const Config& config, Lsn position) {
  if (position == Lsn{}) return nullptr;
  return offset_in_words(source_kind(config.source.endpoint.url), position);
}

Json positions_json(const Status& status, const std::function<Json(Lsn)>& spell) {
  return {{"received", spell(status.stream.received)},
          {"accepted", spell(status.everywhere(&SinkFigures::accepted))},
          {"durable", spell(status.everywhere(&SinkFigures::durable))},
          {"confirmed", spell(status.stream.confirmed)}};
}

Json source_json(const Config& config, const Status& status, const Assessment& assessment) {
  const auto& wal = assessment.source;
  const SourceKind& kind = source_kind(config.source.endpoint.url);
  const auto slot = wal ? wal->retention : std::nullopt;
  const Lsn end = wal ? std::max(wal->flushed, status.stream.received) : Lsn{};
  std::optional<Timestamp> answered;
  if (status.wal) {
    answered = wall_clock_now() -
               std::chrono::duration_cast<Timestamp::duration>(Clock::now() - status.wal->asked);
  }
  return {{"address", source_address(config.source.endpoint.url)},
          {"slot", config.source.slot},
          {"reachable", or_null(assessment.source_answers)},
          {"last_answer", time_json(answered)},
          {"standby", wal ? Json(wal->standby) : Json(nullptr)},
          {"wal_end", position_json(end)},
          {"end_in_words", words_json(config, end)},
          {"slot_active", wal ? Json(slot && slot->is_being_read) : Json(nullptr)},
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

const char* health_of(const Status& status, const SinkFigures& sink,
                      const Assessment::SinkHealth& health) {
  if (sink.state == LaneState::Paused) return "paused";
  if (sink.state == LaneState::Parked) return "parked";
  if (status.phase == Phase::Stopped || status.phase == Phase::StandingBy) return "closed";
  if (health.is_stuck) return "stuck";
  if (sink.state == LaneState::Closed) return "closed";
  if (sink.failure || !sink.trouble.empty()) return "retrying";
  if (health.has_wrong_copy) return "wrong";
  if (health.lacks_rows) return "incomplete";
  if (health.is_loading) return "loading";
  return sink.state == LaneState::Opening ? "closed" : "ok";
}

Json error_json(const std::string& name, const SinkFigures& sink) {
  if (!sink.failure && sink.trouble.empty()) return nullptr;
  const LaneTrouble trouble = sink.failure.value_or(LaneTrouble{sink.trouble});
  const std::string fix =
      sink.state == LaneState::Parked ? fix_for_parked_lane(name, trouble) : trouble.fix;
  return {{"cause", trouble.cause},
          {"fix", text_or_null(fix)},
          {"row", text_or_null(sink.refused_row)}};
}

Json last_verify_json(const Status& status, const std::string& sink) {
  std::optional<Timestamp> latest;
  for (const auto& [copy, verdict] : status.verdicts) {
    if (copy.first == sink) latest = std::max(latest, std::optional{verdict.time});
  }
  return time_json(latest);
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
    const Assessment::SinkHealth& health = assessment.sinks[i];
    sinks.push_back(
        {{"name", config.sinks[i].name},
         {"kind", config.sinks[i].sink->capabilities().mirrors_tables ? "mirror" : "log"},
         {"destination", config.sinks[i].sink->destination()},
         {"state", health_of(status, sink, health)},
         {"lane", lane_state_name(sink.state)},
         {"error", error_json(config.sinks[i].name, sink)},
         {"accepted", position_json(sink.accepted)},
         {"durable", position_json(sink.durable)},
         {"lag_bytes", or_null(health.lag.bytes)},
         {"lag_seconds", seconds_json(health.lag.time)},
         {"journal_bytes", or_null(sink.journal_bytes)},
         {"let_go", sink.is_let_go},
         {"load", load_json(sink.job)},
         {"retries", sink.retries},
         {"dead_letters", sink.dead_letters_total},
         {"dead_letters_waiting", sink.dead_letters_waiting()},
         {"last_verify", last_verify_json(status, config.sinks[i].name)}});
  }
  return sinks;
}

Json tables_json(const Status& status, const Assessment& assessment) {
  // In the order of CopyFigures::Work.
  constexpr std::array kStates{"following", "backfilling", "backfilling", "loading", "wrong"};
  std::map<TableName, std::size_t> states;
  std::map<TableName, std::vector<std::string>> sinks;
  for (const auto& [name, copy] : status.copies) {
    sinks[name.second].push_back(name.first);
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
                      {"name", name.text()},
                      {"sinks", sinks[name]},
                      {"state", kStates.at(state)},
                      {"rows", std::move(rows)},
                      {"bytes", total_of(figures.bytes)}});
  }
  return tables;
}

Json finding_texts(const Assessment& assessment, bool wants_warnings) {
  Json texts = Json::array();
  for (const Finding& finding : assessment.findings) {
    if ((finding.level == Finding::Level::Warning) == wants_warnings)
      texts.push_back(finding.text());
  }
  return texts;
}

Json findings_json(const Assessment& assessment) {
  // In the order of Finding::Level.
  constexpr std::array kLevels{"problem", "pending", "warning"};
  Json findings = Json::array();
  for (const Finding& finding : assessment.findings) {
    findings.push_back({{"level", kLevels.at(static_cast<std::size_t>(finding.level))},
                        {"cause", finding.cause},
                        {"fix", text_or_null(finding.fix)},
                        {"sink", text_or_null(finding.sink)},
                        {"table", finding.table ? Json(finding.table->text()) : Json(nullptr)},
                        {"actions", finding.actions}});
  }
  return findings;
}

Json jobs_json(const Status& status) {
  Json jobs = Json::array();
  for (const JobReport& job : list_jobs(status, Clock::now())) {
    jobs.push_back({{"id", job.id},
                    {"kind", kJobKindNames.at(static_cast<std::size_t>(job.kind))},
                    {"sink", text_or_null(job.sink)},
                    {"table", text_or_null(job.table)},
                    {"state", kJobStateNames.at(static_cast<std::size_t>(job.state))},
                    {"rows", or_null(job.rows)},
                    {"fraction", or_null(job.fraction)},
                    {"faults", job.faults},
                    {"detail", text_or_null(job.detail)},
                    {"fix", text_or_null(job.fix)},
                    {"can_cancel", job.can_cancel},
                    {"ended", time_json(job.ended)}});
  }
  return jobs;
}

Json last_run_json(const std::optional<RunEnd>& end) {
  if (!end) return nullptr;
  return {{"ended", time_json(end->time)}, {"cause", end->cause}, {"fix", text_or_null(end->fix)}};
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
  const Json document{
      {"format", 1},
      {"pipeline", config.name},
      {"version", TIDEMARK_VERSION},
      {"time", time_text(wall_clock_now())},
      {"phase", phase_name(status.phase)},
      {"ready", assessment.is_ready()},
      {"problems", finding_texts(assessment, false)},
      {"warnings", finding_texts(assessment, true)},
      {"findings", findings_json(assessment)},
      {"source", source_json(config, status, assessment)},
      {"positions", positions_json(status, position_json)},
      {"positions_in_words",
       positions_json(status, [&config](Lsn lsn) { return words_json(config, lsn); })},
      {"lag",
       {{"bytes", or_null(assessment.lag.bytes)}, {"seconds", seconds_json(assessment.lag.time)}}},
      {"held_by", held_by},
      {"journal",
       {{"bytes", or_null(status.journal_bytes)},
        {"max_bytes", config.journal.max_size},
        {"holds_backlog", status.stream.is_journal_holding},
        {"full", status.stream.is_journal_full}}},
      {"sinks", sinks_json(config, status, assessment)},
      {"tables", tables_json(status, assessment)},
      {"rows", rows},
      {"bytes", bytes},
      {"load", load_json(status.foremost_job())},
      {"jobs", jobs_json(status)},
      {"last_run", last_run_json(status.last_run)},
      {"has_token", !config.api.token.empty()},
      {"errors", errors_json()}};
  return document.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace tidemark::api
