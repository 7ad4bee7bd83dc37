#include "status/status_at_rest.h"

#include "os/log.h"
#include "sources/registry.h"
#include "state/side_items.h"
#include "state/state_keeper.h"
#include "state/state_store.h"
#include "status/dead_letter_tally.h"
#include "status/history.h"
#include "status/verdicts.h"

namespace tidemark {
namespace {

std::uint64_t bytes_under(const std::filesystem::path& directory) {
  std::uint64_t bytes = 0;
  std::error_code missing;
  for (const auto& entry : std::filesystem::recursive_directory_iterator{directory, missing})
    bytes += entry.is_regular_file(missing) ? entry.file_size(missing) : 0;
  return bytes;
}

std::optional<Checkpoint> add_stored_state(const Items& items, const RunHistory& history,
                                           Status& status) {
  const auto stored = read_state(items);
  if (!stored) return std::nullopt;
  status.add_state(stored->state);
  for (const auto& [name, record] : stored->state.sinks) {
    // The engine's own lanes have names in brackets.
    if (record.lane.removed_at || name.starts_with('(') ||
        status.config->find_sink(name) != nullptr)
      continue;
    log::warning(
        "the last run had sink {}, which is not shown. Give status the same config or --sink flags "
        "as run",
        name);
  }
  status.stream.confirmed = stored->state.released.value_or(Checkpoint{}).offset;
  status.slot_dropped = read_dropped_slot(items).has_value();
  for (std::size_t i = 0; i < status.sinks.size(); ++i) {
    SinkFigures& sink = status.sinks[i];
    const LagMark lag =
        lag_at_rest(status.config->sinks[i].name, sink.durable, stored->saved, history.lags);
    sink.behind_since = Clock::now() - (wall_clock_now() - lag.since);
  }
  return stored->state.released;
}

}  // namespace

Status status_at_rest(const std::shared_ptr<const Config>& config, const std::stop_token& stop) {
  Status status{.config = config,
                .phase = Phase::Stopped,
                .sinks = std::vector<SinkFigures>(config->sinks.size())};
  const RunHistory history = read_history(config->state_dir);
  status.last_run = history.end;
  status.jobs = history.jobs;
  const auto probe = make_source(config, stop)->probe(stop);
  std::optional<Checkpoint> released;
  try {
    released = add_stored_state(*peek_items(*config, stop), history, status);
  } catch (const RetryError& error) {
    status.source_trouble = error.what();
  }
  if (const auto problem = status.source_trouble ? std::nullopt : problem_in([&] {
        status.wal = probe->health();
        if (released) probe->judge(*released, *status.wal);
      }))
    status.source_trouble = problem->cause;
  if (status.wal && status.wal->retention)
    status.stream.confirmed = status.wal->retention->confirmed;
  status.journal_bytes = bytes_under(config->journal.dir);
  status.verdicts = read_verdicts(config->state_dir);
  for (std::size_t i = 0; i < status.sinks.size(); ++i) {
    SinkFigures& sink = status.sinks[i];
    sink.dead_letters = DeadLetterTally{config->sinks[i].dead_letter_file}.refresh();
    sink.dead_letters_total = sink.dead_letters_seen = sink.dead_letters.count;
  }
  return status;
}

}  // namespace tidemark
