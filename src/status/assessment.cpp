#include "status/assessment.h"

#include <fmt/core.h>

#include "engine/backlog.h"
#include "engine/monitor/source_monitor.h"
#include "format/temporal.h"
#include "sources/registry.h"
#include "sources/wal_budget.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostCopiesNamed = 10;

// Empty if nothing is known to be.
std::string what_is_wrong(const CopyName& name, const CopyFigures& copy, const Status& status) {
  const auto found = status.verdicts.find(name);
  if (found == status.verdicts.end() || found->second.version != copy.version) return copy.drift;
  const Verdict& verdict = found->second;
  if (verdict.repaired || verdict.missing + verdict.extra + verdict.different == 0) return {};
  return fmt::format("has {} missing, {} extra and {} different rows", verdict.missing,
                     verdict.extra, verdict.different);
}

void assess_copies(const Status& status, Assessment& result) {
  std::vector<std::string> found;
  for (const auto& [name, copy] : status.copies) {
    std::string problem = what_is_wrong(name, copy, status);
    if (!problem.empty()) result.wrong_copies[name] = problem;
    if (copy.work >= CopyFigures::Work::RequiredBackfill) problem = "is not fully loaded yet";
    if (!problem.empty())
      found.push_back(fmt::format("sink {}: {} {}", name.first, name.second.text(), problem));
  }
  if (found.size() > kMostCopiesNamed) {
    found[kMostCopiesNamed] = fmt::format("and {} more copies", found.size() - kMostCopiesNamed);
    found.resize(kMostCopiesNamed + 1);
  }
  std::ranges::move(found, std::back_inserter(result.problems));
  for (const TableProblem& problem : status.table_problems)
    result.problems.push_back(fmt::format("{}. Fix: {}", problem.cause, problem.fix));
}

// A verify that began after a table's last dead letter, and found or made the copy equal, shows
// that the rows have arrived since.
bool has_caught_up(const CopyName& name, std::string_view last_letter, const Status& status) {
  const auto found = status.verdicts.find(name);
  if (found == status.verdicts.end()) return false;
  const Verdict& verdict = found->second;
  Buffer began;
  write_iso_instant(began, verdict.time);
  return began.view() > last_letter &&
         (verdict.repaired || verdict.missing + verdict.extra + verdict.different == 0);
}

void assess_dead_letters(const Config& config, const Status& status, Assessment& result) {
  for (std::size_t i = 0; i < status.sinks.size(); ++i) {
    const SinkConfig& sink = config.sinks[i];
    const DeadLetterFigures& letters = status.sinks[i].dead_letters;
    const std::uint64_t unseen =
        status.sinks[i].dead_letters_total - status.sinks[i].dead_letters_seen;
    if (unseen == 0 && std::ranges::all_of(letters.latest, [&](const auto& table) {
          return has_caught_up({sink.name, table.first}, table.second, status);
        })) {
      continue;
    }
    const std::uint64_t count = letters.count + unseen;
    result.problems.push_back(fmt::format(
        "sink {0} has {1} dead letter{2} in {3}; remove the cause, then run `tidemark redrive "
        "--sink {0}`{4}, or move that file away to go without those rows",
        sink.name, count, count == 1 ? "" : "s", sink.dead_letter_file.string(),
        sink.sink->capabilities().mirrors_tables ? " or `tidemark verify --repair`" : ""));
  }
}

// A lane that rests is a problem at once, and one that retries once it has done so for a while.
std::optional<std::string> lane_problem(const std::string& name, const SinkFigures& sink,
                                        Phase phase) {
  const LaneTrouble failure = sink.failure.value_or(LaneTrouble{});
  if (sink.state == LaneState::Paused)
    return fmt::format("sink {0} is paused. Fix: `tidemark resume --sink {0}`", name);
  if (sink.state == LaneState::Parked)
    return fmt::format("sink {} is parked: {}. Fix: {}", name, failure.cause,
                       fix_for_parked_lane(name, failure));
  if (phase == Phase::Stopped && sink.failure) {
    if (failure.fix.empty()) return fmt::format("sink {} was retrying: {}", name, failure.cause);
    return fmt::format("sink {} was parked: {}. Fix: {}{}", name, failure.cause, failure.fix,
                       offer_to_skip(name, failure));
  }
  if (sink.is_let_go)
    return fmt::format(
        "sink {} has missed changes, and will have its tables read again when it returns", name);
  if (sink.has_started || phase == Phase::Stopped || phase == Phase::StandingBy ||
      phase == Phase::Starting)
    return std::nullopt;
  return fmt::format("sink {} has not been opened{}", name,
                     sink.failure ? ": " + failure.cause : "");
}

std::string why_waiting(const SinkFigures& sink, Duration waited) {
  if (sink.state == LaneState::Paused) return "it is paused";
  if (sink.failure) return sink.failure->cause;
  return sink.trouble.empty() ? "nothing has become durable for " + duration_text(waited)
                              : sink.trouble;
}

void assess_sinks(const Config& config, const Status& status, Instant now, Assessment& result) {
  Duration longest{};
  for (std::size_t i = 0; i < status.sinks.size(); ++i) {
    const SinkFigures& sink = status.sinks[i];
    const bool rests = sink.state == LaneState::Paused || sink.state == LaneState::Parked;
    const bool is_failing = sink.state == LaneState::Retrying || sink.state == LaneState::Opening;
    const auto since =
        rests || is_failing ? earlier(sink.waiting_since, sink.state_since) : sink.waiting_since;
    const Duration waited = status.phase == Phase::Stopped ? Duration{} : now - since.value_or(now);
    result.stuck.push_back(!rests && waited >= config.api.stuck_after);
    if (result.stuck.back()) {
      result.problems.push_back(
          fmt::format("sink {} is stuck: {}", config.sinks[i].name, why_waiting(sink, waited)));
    } else if (auto problem = lane_problem(config.sinks[i].name, sink, status.phase)) {
      result.problems.push_back(std::move(*problem));
    }
    // The journal may have taken its place.
    const bool holds_slot = !sink.is_let_go && (sink.durable >= status.stream.confirmed ||
                                                status.stream.is_journal_full);
    if (!holds_slot || waited <= longest ||
        (waited < 1s && !rests && !sink.failure && sink.trouble.empty()))
      continue;
    longest = waited;
    result.holder = {i, why_waiting(sink, waited)};
  }
  if (result.holder || result.lag_time < 2s || status.phase != Phase::Streaming) return;
  const auto slowest = std::ranges::min_element(status.sinks, {}, &SinkFigures::durable);
  if (slowest->durable < status.stream.received && slowest->durable >= status.stream.confirmed) {
    result.holder = {static_cast<std::size_t>(slowest - status.sinks.begin()),
                     "it is working through a backlog"};
  }
}

void assess_other_lanes(const Status& status, Assessment& result) {
  for (const auto& [name, lane] : status.other_lanes) {
    if (lane.state == LaneState::Parked && lane.failure) {
      result.problems.push_back(fmt::format("{} is parked: {}. Fix: {} (then `tidemark reload`)",
                                            name, lane.failure->cause, lane.failure->fix));
    } else if (lane.state == LaneState::Closed && lane.durable != Lsn{} && !name.starts_with('(')) {
      result.warnings.push_back(
          fmt::format("sink {0} has left the config, and the journal keeps its changes. To "
                      "free that space: `tidemark forget --sink {0}`",
                      name));
    }
  }
}

void assess_source(const Config& config, const Status& status, Assessment& result) {
  if (status.slot_dropped)
    result.problems.emplace_back(
        "the slot was dropped to keep within wal_budget, so the tables must be loaded again");
  if (status.source_trouble)
    result.warnings.push_back("the source does not answer: " + *status.source_trouble);
  if (status.stream.is_journal_full) {
    result.warnings.push_back(fmt::format("the journal in {} is full, or cannot be written",
                                          config.journal.dir.string()));
  }
  if (!status.wal) return;
  std::ranges::copy(status.wal->warnings, std::back_inserter(result.warnings));
  if (const auto left = status.wal->time_to_expiry;
      left && *left < 1h && result.lag_bytes != 0U && status.wal->warnings.empty()) {
    result.warnings.push_back(
        fmt::format("the source may remove log that the pipeline needs in {}. Fix: have it keep "
                    "its log for longer",
                    duration_text(std::chrono::floor<std::chrono::seconds>(*left))));
  }
  if (!status.wal->keeps_log_for_us) return;
  result.wal_budget = wal_budget_of(config.source, *status.wal);
  if (const auto warning = budget_warning(config, *status.wal)) result.warnings.push_back(*warning);
  const auto& retention = status.wal->retention;
  if (retention && retention->status == "lost")
    result.problems.emplace_back("the server has removed WAL that the slot needs");
  const bool is_over = retention && retention->bytes > result.wal_budget.value_or(UINT64_MAX);
  if (!is_over || config.source.on_wal_budget != OnWalBudget::Journal || !result.holder ||
      status.sinks[result.holder->sink].can_be_rebuilt ||
      !(status.stream.is_journal_full || config.state_table))
    return;
  result.is_wal_unbounded = true;
  result.problems.push_back(
      fmt::format("the slot is over its wal_budget and keeps growing, because sink {} needs "
                  "changes that the journal cannot "
                  "hold. Fix: bring that sink back{}; or take it out of the config and run "
                  "`tidemark reload`, which loses its "
                  "undelivered changes",
                  config.sinks[result.holder->sink].name,
                  config.state_table ? "" : "; or make room, by max_size or dir under [journal]"));
}

}  // namespace

std::optional<std::uint64_t> bytes_behind(const Status& status, Lsn position) {
  if (!status.wal || position == Lsn{}) return std::nullopt;
  return log_bytes_between(status.config->source, position,
                           std::max(status.wal->flushed, status.stream.received));
}

std::optional<Duration> time_behind(const Status& status, const SinkFigures& sink, Instant now) {
  if (!status.wal || sink.durable == Lsn{}) return std::nullopt;
  return bytes_behind(status, sink.durable) == 0U ? Duration{}
                                                  : now - sink.behind_since.value_or(now);
}

bool is_alive(const Status& status, Instant now) {
  return now - status.last_turn.value_or(now) < 5min;
}

Assessment assess(const Status& status, Instant now) {
  const Config& config = *status.config;
  Assessment result{.lag_bytes = bytes_behind(status, status.everywhere(&SinkFigures::durable))};
  result.knows_lag = status.wal && status.everywhere(&SinkFigures::durable) != Lsn{};
  for (const SinkFigures& sink : status.sinks)
    result.lag_time =
        std::max(result.lag_time, time_behind(status, sink, now).value_or(Duration{}));

  const bool has_run = status.stream.received != Lsn{};
  if (status.phase != Phase::Streaming && (status.phase != Phase::Retrying || !has_run)) {
    result.problems.push_back(fmt::format("the phase is {}", phase_name(status.phase)));
  }
  assess_sinks(config, status, now, result);
  const Duration failing = now - status.failing_since.value_or(now);
  if (failing >= config.api.stuck_after) {
    result.problems.push_back(
        fmt::format("no progress for {}: {}", duration_text(failing), status.failure));
  }
  assess_other_lanes(status, result);
  assess_source(config, status, result);
  assess_copies(status, result);
  assess_dead_letters(config, status, result);
  return result;
}

}  // namespace tidemark
