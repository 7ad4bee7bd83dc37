#include "status/assessment.h"

#include <fmt/core.h>

#include "format/temporal.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostCopiesNamed = 10;

std::optional<std::uint64_t> budget_of(const Config& config, const postgres::WalReading& wal) {
  const auto ours = config.source.wal_budget;
  const auto servers = wal.max_slot_wal_keep_size;
  return !ours || (servers && *servers < *ours) ? servers : ours;
}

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
    if (!sink.dead_letter_file) continue;
    const DeadLetterFigures& letters = status.sinks[i].dead_letters;
    const std::uint64_t unseen = sink.dead_letters->load() - status.sinks[i].dead_letters_seen;
    if (unseen == 0 && std::ranges::all_of(letters.latest, [&](const auto& table) {
          return has_caught_up({sink.name, table.first}, table.second, status);
        })) {
      continue;
    }
    const std::uint64_t count = letters.count + unseen;
    result.problems.push_back(fmt::format(
        "sink {} has {} dead letter{} in {}; remove the cause, then {}", sink.name, count,
        count == 1 ? "" : "s", sink.dead_letter_file->string(),
        sink.sink->capabilities().mirrors_tables
            ? "run `tidemark verify --repair`, or move that file away to go without those rows"
            : "send them again and move that file away"));
  }
}

void assess_sinks(const Config& config, const Status& status, Instant now, Assessment& result) {
  Duration longest{};
  for (std::size_t i = 0; i < status.sinks.size(); ++i) {
    const SinkFigures& sink = status.sinks[i];
    const Duration waited = now - sink.waiting_since.value_or(now);
    const std::string reason = sink.trouble.empty()
                                   ? "nothing has become durable for " + duration_text(waited)
                                   : sink.trouble;
    result.stuck.push_back(waited >= config.api.stuck_after);
    if (result.stuck.back())
      result.problems.push_back(fmt::format("sink {} is stuck: {}", config.sinks[i].name, reason));
    if (waited <= longest || (waited < 1s && sink.trouble.empty())) continue;
    longest = waited;
    result.holder = {i, reason};
  }
  if (result.holder || result.lag_time < 2s || status.phase != Phase::Streaming) return;
  const auto slowest = std::ranges::min_element(status.sinks, {}, &SinkFigures::durable);
  if (slowest->durable < status.received) {
    result.holder = {static_cast<std::size_t>(slowest - status.sinks.begin()),
                     "it is working through a backlog"};
  }
}

void assess_source(const Config& config, const Status& status, Assessment& result) {
  if (status.slot_dropped)
    result.problems.emplace_back(
        "the slot was dropped to keep within wal_budget, so the tables must be loaded again");
  if (status.source_trouble)
    result.warnings.push_back("the source does not answer: " + *status.source_trouble);
  if (!status.wal) return;
  result.wal_budget = budget_of(config, *status.wal);
  if (const auto warning = budget_warning(config, *status.wal)) result.warnings.push_back(*warning);
  if (status.wal->slot && status.wal->slot->wal_status == "lost")
    result.problems.emplace_back("the server has removed WAL that the slot needs");
}

}  // namespace

std::optional<std::uint64_t> bytes_behind(const Status& status, Lsn position) {
  if (!status.wal || position == Lsn{}) return std::nullopt;
  return std::max({status.wal->flushed, status.received, position}).offset() - position.offset();
}

std::optional<std::string> budget_warning(const Config& config, const postgres::WalReading& wal) {
  const auto budget = budget_of(config, wal);
  if (!budget || !wal.slot || wal.slot->retained <= *budget / 5 * 4) return std::nullopt;
  return fmt::format("slot {} keeps {} of WAL, and {} is {}", config.source.slot,
                     size_text(wal.slot->retained),
                     budget == config.source.wal_budget ? "wal_budget" : "max_slot_wal_keep_size",
                     size_text(*budget));
}

bool is_alive(const Status& status, Instant now) {
  return now - status.last_turn.value_or(now) < 5min;
}

Assessment assess(const Config& config, const Status& status, Instant now) {
  Assessment result{.lag_bytes = bytes_behind(status, status.everywhere(&SinkFigures::durable))};
  if (result.lag_bytes > 0U) result.lag_time = now - status.behind_since.value_or(now);
  if (status.oldest_undelivered)
    result.lag_time =
        std::max<Duration>(result.lag_time, wall_clock_now() - *status.oldest_undelivered);

  const bool has_run = status.received != Lsn{};
  if (status.phase != Phase::Streaming && (status.phase != Phase::Retrying || !has_run)) {
    result.problems.push_back(fmt::format("the phase is {}", phase_name(status.phase)));
  }
  assess_sinks(config, status, now, result);
  const Duration failing = now - status.failing_since.value_or(now);
  if (failing >= config.api.stuck_after && std::ranges::count(result.stuck, true) == 0) {
    result.problems.push_back(
        fmt::format("no progress for {}: {}", duration_text(failing), status.failure));
  }
  assess_source(config, status, result);
  assess_copies(status, result);
  assess_dead_letters(config, status, result);
  return result;
}

}  // namespace tidemark
