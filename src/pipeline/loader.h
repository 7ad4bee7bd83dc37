#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "pipeline/fanout.h"
#include "pipeline/source.h"
#include "postgres/snapshot_reader.h"

namespace tidemark {

// Copies whole tables from one snapshot to the sinks, on several connections at once.
class Loader {
 public:
  struct Job {
    std::vector<const postgres::SourceTable*> tables;
    std::string snapshot;
    Lsn snapshot_point;
  };
  // Called with tables whose rows have all become durable.
  using OnLoaded = std::function<void(const std::vector<TableId>&)>;

  // Imports the snapshot, after which the connection that exported it may go.
  Loader(const Config& config, const SourceSchema& schema, Job job, std::stop_token stop);

  // Before run().
  [[nodiscard]] std::vector<int> reader_pids() const;

  // Throws Cancelled if a stop is requested first. If a table changes under the snapshot, finishes
  // the others and then throws RetryError, so that one restless table cannot starve them.
  void run(Fanout& fanout, RetryPolicy& retry, const OnLoaded& on_loaded);

 private:
  struct TableProgress {
    bool started = false;
    // It changed under the snapshot, and is left for the next one.
    bool abandoned = false;
    // Op::Loaded has been sent, if any sink wants it.
    bool closed = false;
    std::size_t chunks = 0;
    std::size_t chunks_read = 0;
    BatchId last_batch = 0;
    // Its latest rows, while it is not known whether they are its last.
    std::unique_ptr<Batch> held;
  };

  void work(postgres::SnapshotReader reader, Fanout& fanout);
  void read_chunk(postgres::SnapshotReader& reader, const postgres::Chunk& chunk, Fanout& fanout);
  void read_documents(postgres::SnapshotReader& reader, const postgres::Chunk& chunk,
                      const std::function<void(Row)>& on_row) const;
  const postgres::Chunk* claim_chunk(Fanout& fanout);
  [[nodiscard]] std::unique_ptr<Batch> new_batch() const;
  // These need the mutex.
  void start_table(const Table& table, Fanout& fanout);
  void submit_rows(TableId table, std::unique_ptr<Batch> batch, Fanout& fanout);
  void finish_chunk(TableId table, Fanout& fanout);
  void release(TableId table, LoadEnd end, Fanout& fanout);
  void submit(TableId table, std::unique_ptr<Batch> batch, Fanout& fanout);
  [[nodiscard]] std::size_t chunks_of_unfinished_tables() const;
  void close_tables(Fanout& fanout);
  std::vector<TableId> take_loaded(const Ledger& ledger);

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
  std::size_t chunks_finished_ = 0;
  std::uint64_t bytes_read_ = 0;
  std::uint64_t rows_read_ = 0;
  std::optional<std::string> reason_to_retry_;
};

}  // namespace tidemark
