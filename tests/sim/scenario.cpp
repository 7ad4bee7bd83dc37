#include "sim/scenario.h"

#include "sim/referee.h"

namespace tidemark::sim {

Scenario::Scenario(Random& random, Plant plant)
    : tables{random.between(2, 3)},
      sinks{random.between(1, 3)},
      touch_memory{random.one_in(2) ? 300 : kMiB},
      pins_nothing{random.one_in(4)},
      has_tiny_budget{!pins_nothing && !random.one_in(3)},
      has_tiny_journal{random.one_in(3)},
      has_failing_disk{random.one_in(6)},
      loses_journal{random.one_in(4)},
      drops_slot{random.one_in(6)},
      removes_sinks{sinks > 1 && random.one_in(3)} {
  config.name = "simulated";
  if (pins_nothing) config.source.endpoint.url = "mysql://simulated/db";
  config.journal.dir = kJournalDirectory;
  config.journal.max_size = has_tiny_journal ? random.between(20, 48) * kKiB : kGiB;
  if (!has_tiny_journal && random.one_in(2)) config.journal.max_size = 4 * kMiB;
  if (random.one_in(8)) config.journal.retention = std::chrono::seconds{5};
  if (random.one_in(6)) config.state_table.emplace();
  if (has_tiny_budget) config.source.wal_budget = random.between(3, 12) * kKiB;
  if (random.one_in(4)) config.source.snapshot = SnapshotMode::Online;
  if (loses_journal || drops_slot) config.source.on_gap = OnGap::Reload;
  config.batch.max_rows = random.one_in(2) ? random.between(2, 10) : 50;
  config.memory_budget = random.between(16, 128) * kKiB;
  config.retry.max_backoff = std::chrono::seconds{2};
  config.shutdown_timeout = std::chrono::seconds{3};
  if (plant == Plant::AckOnAcceptance) config.unsafe.ack = AckPolicy::Accepted;
}

}  // namespace tidemark::sim
