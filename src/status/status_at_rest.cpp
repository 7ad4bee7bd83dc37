#include "status/status_at_rest.h"

#include "status/dead_letter_tally.h"
#include "engine/monitor/monitor.h"
#include "status/verdicts.h"
#include "state/state_store.h"

namespace tidemark {

Status status_at_rest(const Config& config, const std::stop_token& stop) {
  Monitor monitor{config};
  monitor.enter(Phase::Stopped);
  std::optional<StateStore::Glimpse> stored;
  std::optional<postgres::WalReading> wal;
  std::optional<std::string> trouble;
  try {
    stored = StateStore::peek(config, stop);
    postgres::Connection sql{config.source.endpoint, postgres::Connection::Mode::Sql, stop};
    wal = postgres::read_wal(sql, config.source.slot);
  } catch (const RetryError& error) {
    trouble = error.what();
  } catch (const postgres::SqlError& error) {
    trouble = error.cause();
  }
  if (stored) monitor.note_state(stored->state);
  Status status = monitor.snapshot();
  if (stored) {
    status.confirmed = stored->state.offered.value_or(Lsn{});
    status.behind_since = Clock::now() - (wall_clock_now() - stored->saved);
    status.slot_dropped = stored->slot_dropped;
  }
  status.source_trouble = trouble;
  if (wal) status.note_reading(*wal);
  status.verdicts = read_verdicts(config.state_dir);
  for (auto& [sink, tally] : tally_dead_letters(config)) {
    status.sinks[sink].dead_letters = tally.refresh();
    status.sinks[sink].dead_letters_seen = config.sinks[sink].dead_letters->load();
  }
  return status;
}

}  // namespace tidemark
