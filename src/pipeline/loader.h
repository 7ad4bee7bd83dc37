// Copies whole tables from one snapshot to the sinks, on several connections at once.
//
// A load that was cut short goes on with the pages that are left, under a new snapshot. The stream
// is then replayed from the first snapshot's point, which the slot has not passed, since nothing is
// confirmed during a load. For a sink that takes rows by key, that ends right:
//
// - A row that has not changed since that point is where it was, so it is in a page that was done,
//   or in one that is read now. A rewrite moves rows, and starts the load over.
// - A row that has changed may have been read in any version, twice, or not at all. But the replay
//   holds its last change, which replaces or deletes whatever the sink has under its key, and any
//   change of key on the way.
// - That change may leave out a large value, of a row that was never read because the change moved
//   it to a page that was done. So up to the newest snapshot's point such values are read from the
//   source. After that point, the sink has every row.
//
// Without a key the second step fails, and so does a constraint that holds only for rows of one
// moment. Those loads start over.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "pipeline/fanout.h"
#include "sources/postgres/catalog/source_schema.h"
#include "sources/postgres/read/snapshot_reader.h"

namespace tidemark {

class Loader {
 public:
  struct Job {
    std::vector<const postgres::SourceTable*> tables;
    std::string snapshot;
    Lsn snapshot_point;
    std::map<TableId, PartialLoad> resumed;
  };
  // How much of a table is durable.
  struct Progress {
    PartialLoad durable;
    Position mark;
    bool finished = false;
  };
  using OnProgress = std::function<void(const std::map<TableId, Progress>&)>;

  // Imports the snapshot, after which the connection that exported it may go.
  Loader(const Config& config, const SourceSchema& schema, Job job, std::stop_token stop);

  // Before run().
  [[nodiscard]] std::vector<int> reader_pids() const;

  // Throws Cancelled if a stop is requested first. If a table changes under the snapshot, finishes
  // the others and then throws RetryError, so that one restless table cannot starve them.
  void run(Fanout& fanout, RetryPolicy& retry, const OnProgress& on_progress);

 private:
  // Chunks that are durable once that batch is.
  struct Checkpoint {
    BatchId batch;
    Position mark;
    std::vector<const postgres::Chunk*> chunks;
    bool is_last;
  };

  struct TableProgress {
    PartialLoad durable;
    std::vector<const postgres::Chunk*> read;
    std::deque<Checkpoint> checkpoints;
    bool started = false;
    // It changed under the snapshot, and is left for the next one.
    bool abandoned = false;
    // Its last checkpoint has been set.
    bool closed = false;
    std::size_t chunks = 0;
    std::size_t chunks_read = 0;
    BatchId last_batch = 0;
    // Its latest rows, while it is not known whether they are its last.
    std::unique_ptr<Batch> held;
    const postgres::Chunk* held_from = nullptr;
  };

  void work(postgres::SnapshotReader reader, Fanout& fanout);
  void read_chunk(postgres::SnapshotReader& reader, const postgres::Chunk& chunk, Fanout& fanout);
  const postgres::Chunk* claim_chunk(Fanout& fanout);
  [[nodiscard]] std::unique_ptr<Batch> new_batch(TableId table) const;
  // These need the mutex.
  void start_table(const Table& table, Fanout& fanout);
  void submit_rows(const postgres::Chunk& chunk, std::unique_ptr<Batch> batch, Fanout& fanout);
  void finish_chunk(TableId table, Fanout& fanout);
  void release(TableId table, LoadEnd end, Fanout& fanout);
  void submit(TableId table, std::unique_ptr<Batch> batch, Fanout& fanout);
  [[nodiscard]] std::size_t chunks_of_unfinished_tables() const;
  void set_checkpoints(Fanout& fanout);
  void take_durable(const Ledger& ledger, std::map<TableId, Progress>& progress);

  const Config& config_;
  const SourceSchema& schema_;
  Job job_;
  Timestamp started_ = wall_clock_now();
  std::stop_source cancel_;
  std::stop_callback<std::function<void()>> cancel_on_stop_;
  std::vector<postgres::SnapshotReader> readers_;
  std::vector<postgres::Chunk> chunks_;

  // Also guards the fanout, so that batches reach the sinks in the order of their ids.
  std::mutex mutex_;
  std::size_t next_chunk_ = 0;
  std::map<TableId, TableProgress> unfinished_;
  bool marks_ends_ = false;
  // Read to its end, but its held rows may yet be the last of the whole load.
  std::optional<TableId> ended_last_;
  std::uint64_t marks_ = 0;
  std::size_t chunks_finished_ = 0;
  std::uint64_t bytes_read_ = 0;
  std::uint64_t rows_read_ = 0;
  std::optional<std::string> reason_to_retry_;
};

}  // namespace tidemark
