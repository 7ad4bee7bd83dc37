#include "status/assessment.h"

#include <fmt/core.h>

#include "engine/backlog.h"
#include "engine/monitor/source_monitor.h"
#include "sources/registry.h"
#include "sources/wal_budget.h"
#include "status/copy_findings.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;
using Level = Finding::Level;

// The source is asked every second, and a question to a frozen one fails only much later.
constexpr Duration kOldestAnswer = 15s;
constexpr const char* kFixForSource =
    "bring the source back, or run `tidemark check`, which tests the connection and the role. A "
    "running pipeline goes on by itself from where it was";

Lag lag_of(const Status& status, const SinkFigures& sink, const Assessment& known, Instant now) {
  if (!known.source || sink.durable == Lsn{}) return {};
  const auto bytes = log_bytes_between(status.config->source, sink.durable,
                                       std::max(known.source->flushed, status.stream.received));
  return {bytes, bytes == 0U ? Duration{} : now - sink.behind_since.value_or(now)};
}

void assess_lags(const Status& status, Instant now, Assessment& result) {
  const auto worse = [](auto a, auto b) { return a && b ? std::max(a, b) : std::nullopt; };
  result.lag = {0, Duration{}};
  for (std::size_t i = 0; i < status.sinks.size(); ++i) {
    const Lag lag = result.sinks[i].lag = lag_of(status, status.sinks[i], result, now);
    result.lag = {worse(result.lag.bytes, lag.bytes), worse(result.lag.time, lag.time)};
  }
}

// A sink that lacks whole tables has not caught up, however near the stream's end its cursor is.
void withhold_lag_of_loads(Assessment& result) {
  for (Assessment::SinkHealth& sink : result.sinks) {
    if (!sink.is_loading) continue;
    if (sink.lag.time < 1s) sink.lag = {};
    if (result.lag.time < 1s) result.lag = {};
  }
}

std::string fix_for_sink(const std::string& name, const SinkFigures& sink) {
  LaneTrouble trouble = sink.failure.value_or(LaneTrouble{});
  trouble.row_id = sink.refused_row;
  if (sink.state == LaneState::Parked) return fix_for_parked_lane(name, trouble);
  if (trouble.fix.empty()) {
    trouble.fix = fmt::format(
        "get its destination working. A running pipeline keeps trying, and `tidemark resume --sink "
        "{}` has it try at once",
        name);
  }
  return trouble.fix + offer_to_skip(name, trouble);
}

Finding about_lane(Level level, const std::string& name, const SinkFigures& sink,
                   std::string_view what) {
  Finding finding{.level = level,
                  .cause = fmt::format("sink {} {}", name, what),
                  .fix = fix_for_sink(name, sink),
                  .sink = name,
                  .actions = {"resume"}};
  if (!sink.refused_row.empty()) finding.actions.emplace_back("skip");
  return finding;
}

// A lane that rests is a problem at once, and one that retries once it has done so for a while.
std::optional<Finding> lane_finding(const std::string& name, const SinkFigures& sink, Phase phase) {
  const std::string cause = sink.failure ? sink.failure->cause : sink.trouble;
  const auto problem = [&](const std::string& what) {
    return about_lane(Level::Problem, name, sink, what);
  };
  if (sink.state == LaneState::Paused) {
    return Finding{.cause = fmt::format("sink {} is paused", name),
                   .fix = fmt::format("`tidemark resume --sink {}`", name),
                   .sink = name,
                   .actions = {"resume"}};
  }
  if (sink.state == LaneState::Parked) return problem("is parked: " + cause);
  if (phase == Phase::Stopped && sink.failure)
    return problem((sink.failure->fix.empty() ? "was retrying: " : "was parked: ") + cause);
  if (sink.is_let_go)
    return problem("has missed changes, and will have its tables read again when it returns");
  if (phase == Phase::Stopped || phase == Phase::StandingBy) return std::nullopt;
  if (!sink.has_started && phase != Phase::Starting) {
    if (!cause.empty()) return problem("has not been opened: " + cause);
    return Finding{.level = Level::Pending,
                   .cause = fmt::format("sink {} has not been opened", name),
                   .sink = name};
  }
  if (cause.empty() || sink.state == LaneState::Closed) return std::nullopt;
  return about_lane(Level::Warning, name, sink, "is retrying: " + cause);
}

std::string why_waiting(const SinkFigures& sink, Duration waited) {
  if (sink.state == LaneState::Paused) return "it is paused";
  if (sink.failure) return sink.failure->cause;
  return sink.trouble.empty() ? "nothing has become durable for " + duration_text(waited)
                              : sink.trouble;
}

// Gives the warnings, which are listed after the source's.
std::vector<Finding> assess_sinks(const Status& status, Instant now, Assessment& result) {
  const Config& config = *status.config;
  std::vector<Finding> warnings;
  Duration longest{};
  for (std::size_t i = 0; i < status.sinks.size(); ++i) {
    const SinkFigures& sink = status.sinks[i];
    const std::string& name = config.sinks[i].name;
    const bool rests = sink.state == LaneState::Paused || sink.state == LaneState::Parked;
    const bool is_failing = sink.state == LaneState::Retrying || sink.state == LaneState::Opening;
    const auto since =
        rests || is_failing ? earlier(sink.waiting_since, sink.state_since) : sink.waiting_since;
    const Duration waited = status.phase == Phase::Stopped ? Duration{} : now - since.value_or(now);
    result.sinks[i].is_stuck = !rests && waited >= config.api.stuck_after;
    if (result.sinks[i].is_stuck) {
      result.findings.push_back(
          about_lane(Level::Problem, name, sink, "is stuck: " + why_waiting(sink, waited)));
    } else if (auto finding = lane_finding(name, sink, status.phase)) {
      (finding->level == Level::Warning ? warnings : result.findings).push_back(*finding);
    }
    // A sink does not hold the slot if the journal keeps its backlog instead.
    const bool holds_slot = !sink.is_let_go && (sink.durable >= status.stream.confirmed ||
                                                status.stream.is_journal_full);
    if (!holds_slot || waited <= longest ||
        (waited < 1s && !rests && !sink.failure && sink.trouble.empty()))
      continue;
    longest = waited;
    result.holder = {i, why_waiting(sink, waited)};
  }
  return warnings;
}

void blame_backlog(const Status& status, Assessment& result) {
  if (result.holder || result.lag.time < 2s || status.phase != Phase::Streaming) return;
  const auto slowest = std::ranges::min_element(status.sinks, {}, &SinkFigures::durable);
  if (slowest->durable < status.stream.received && slowest->durable >= status.stream.confirmed) {
    result.holder = {static_cast<std::size_t>(slowest - status.sinks.begin()),
                     "it is working through a backlog"};
  }
}

void assess_other_lanes(const Status& status, Assessment& result) {
  for (const auto& [name, lane] : status.other_lanes) {
    if (lane.state == LaneState::Parked && lane.failure) {
      result.findings.push_back(
          {.cause = fmt::format("{} is parked: {}", name, lane.failure->cause),
           .fix = lane.failure->fix + " (then `tidemark reload`)"});
    } else if (lane.state == LaneState::Closed && lane.durable != Lsn{} && !name.starts_with('(')) {
      result.findings.push_back(
          {Level::Warning,
           fmt::format("sink {} has left the config, and the journal keeps its changes", name),
           fmt::format("put it back; or to give those changes up and free their space, "
                       "`tidemark forget --sink {}`",
                       name)});
    }
  }
}

void assess_connection(const Status& status, Instant now, Assessment& result) {
  const Duration failing = now - status.failing_since.value_or(now);
  if (failing >= status.config->api.stuck_after) {
    result.findings.push_back(
        {Level::Problem,
         fmt::format("no progress for {}: {}", duration_text(failing), status.failure),
         kFixForSource});
  } else if (status.source_trouble) {
    result.findings.push_back(
        {Level::Warning, "the source does not answer: " + *status.source_trouble, kFixForSource});
  } else if (status.wal && !result.source) {
    result.findings.push_back(
        {Level::Warning,
         "the source has not answered for " + duration_text(now - status.wal->asked),
         kFixForSource});
  } else if (status.failing_since && status.phase == Phase::Retrying) {
    result.findings.push_back(
        {Level::Warning, "the stream has broken off: " + status.failure, kFixForSource});
  }
}

void assess_source_log(const Config& config, const SourceHealth& source, Assessment& result) {
  constexpr std::string_view kLabel = ". Fix: ";
  for (const std::string& warning : source.warnings) {
    const std::size_t end = std::min(warning.find(kLabel), warning.size());
    result.findings.push_back({Level::Warning, warning.substr(0, end),
                               warning.substr(std::min(end + kLabel.size(), warning.size()))});
  }
  const SourceKind& kind = source_kind(config.source.endpoint.url);
  if (const auto left = source.time_to_expiry;
      left && *left < 1h && result.lag.bytes != 0U && source.warnings.empty()) {
    result.findings.push_back(
        {Level::Warning,
         fmt::format("the source may remove {} that the pipeline needs in {}", kind.log_name,
                     duration_text(std::chrono::floor<std::chrono::seconds>(*left))),
         kind.has_gtids ? "raise binlog_expire_logs_seconds"
                        : "enlarge the oplog with replSetResizeOplog"});
  }
  if (const auto warning =
          source.keeps_log_for_us ? budget_warning(config, source) : std::nullopt) {
    result.findings.push_back(
        {Level::Warning, *warning,
         result.holder
             ? fmt::format("get sink {} moving, or raise that limit if the source's disk has room",
                           config.sinks[result.holder->sink].name)
             : "keep the pipeline running and end any old transaction at the source, or raise "
               "that limit if the source's disk has room"});
  }
}

void assess_slot(const Status& status, Assessment& result) {
  const Config& config = *status.config;
  if (status.slot_dropped) {
    result.findings.push_back(
        {.cause = "the slot was dropped to keep within wal_budget, so the tables must be loaded "
                  "again",
         .fix = "bring a sink back and keep the pipeline running: the load begins by itself"});
  }
  if (!status.wal || !status.wal->keeps_log_for_us) return;
  result.wal_budget = wal_budget_of(config.source, *status.wal);
  if (status.wal->retention && status.wal->retention->status == "lost") {
    result.findings.push_back(
        {.cause = "the server has removed WAL that the slot needs",
         .fix = R"(run once with on_gap = "reload" under [source], which loads every table )"
                "again. A log never gets the changes in between"});
  }
  const auto retention = result.source ? result.source->retention : std::nullopt;
  const bool is_over = retention && retention->bytes > result.wal_budget.value_or(UINT64_MAX);
  if (!is_over || config.source.on_wal_budget != OnWalBudget::Journal || !result.holder ||
      status.sinks[result.holder->sink].can_be_rebuilt ||
      !(status.stream.is_journal_full || config.state_table))
    return;
  result.is_wal_unbounded = true;
  result.findings.push_back(
      {.cause = fmt::format("the slot is over its wal_budget and keeps growing, because sink {} "
                            "needs changes that the journal cannot hold",
                            config.sinks[result.holder->sink].name),
       .fix = fmt::format(
           "bring that sink back{}; or take it out of the config and run `tidemark reload`, which "
           "loses its undelivered changes",
           config.state_table ? "" : "; or make room, by max_size or dir under [journal]")});
}

void assess_run(const Status& status, Assessment& result) {
  const bool has_run = status.stream.received != Lsn{};
  if (status.phase != Phase::Streaming && (status.phase != Phase::Retrying || !has_run))
    result.findings.push_back(
        {Level::Pending, fmt::format("the phase is {}", phase_name(status.phase))});
  if (status.last_run && !status.last_run->fix.empty()) {
    result.findings.push_back(
        {Level::Problem, "the last run failed: " + status.last_run->cause, status.last_run->fix});
  }
}

}  // namespace

bool is_alive(const Status& status, Instant now) {
  return now - status.last_turn.value_or(now) < 5min;
}

Assessment assess(const Status& status, Instant now) {
  const Config& config = *status.config;
  Assessment result{.sinks = std::vector<Assessment::SinkHealth>(status.sinks.size())};
  if (status.wal && !status.source_trouble && now - status.wal->asked < kOldestAnswer)
    result.source = status.wal;
  if (status.wal || status.source_trouble) result.source_answers = result.source.has_value();
  assess_lags(status, now, result);

  assess_run(status, result);
  const std::vector<Finding> sink_warnings = assess_sinks(status, now, result);
  blame_backlog(status, result);
  assess_connection(status, now, result);
  assess_other_lanes(status, result);
  if (status.stream.is_journal_full) {
    result.findings.push_back(
        {Level::Warning,
         fmt::format("the journal in {} is full, or cannot be written",
                     config.journal.dir.string()),
         "bring back the sink that it keeps changes for; or free its disk; or raise max_size under "
         "[journal] and run `tidemark reload`"});
  }
  if (result.source) assess_source_log(config, *result.source, result);
  assess_slot(status, result);
  assess_copies(status, result);
  withhold_lag_of_loads(result);
  result.findings.insert(result.findings.end(), sink_warnings.begin(), sink_warnings.end());
  for (const Problem& miss : status.missed_paths)
    result.findings.push_back({Level::Warning, miss.cause, miss.fix});
  return result;
}

}  // namespace tidemark
