#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "sources/postgres/postgres_survey.h"
#include "sources/postgres/read/snapshot_reader.h"

namespace tidemark::postgres {

// A snapshot that other connections can import. It owns the exporting connection, which keeps it
// valid.
class ExportedSnapshot final : public StreamStart {
 public:
  ExportedSnapshot(Connection exporter, SlotStart start, std::uint32_t timeline)
      : exporter_{std::move(exporter)}, start_{std::move(start)}, timeline_{timeline} {}

  [[nodiscard]] Checkpoint checkpoint() const override {
    return checkpoint_on(timeline_, start_.point);
  }
  [[nodiscard]] const std::string& name() const { return start_.snapshot; }

 private:
  Connection exporter_;
  SlotStart start_;
  std::uint32_t timeline_;
};

// Reads tables from an exported snapshot, in ranges of pages, on several connections at once.
// A cursor lists the pages that are done: see pages_read.h.
class TableSnapshot final : public Snapshot {
 public:
  TableSnapshot(std::shared_ptr<const PostgresSurvey> survey, SnapshotRequest request);
  TableSnapshot(const TableSnapshot&) = delete;
  TableSnapshot& operator=(const TableSnapshot&) = delete;
  ~TableSnapshot() override { cancel_.request_stop(); }

  Status status() override;
  std::optional<Piece> take() override;
  void still_wanted() override;

 private:
  struct TableProgress {
    LeavesRead read;
    std::size_t chunks_left = 0;
    // Why it is left for the next snapshot.
    std::optional<std::string> abandoned;
  };

  void guarded(const std::function<void()>& work);
  void run();
  // The requested tables with their partitions, and the tables that their documents read.
  [[nodiscard]] std::vector<Oid> tables_read() const;
  std::shared_ptr<const ExportedSnapshot> export_snapshot();
  std::vector<SnapshotReader> import(const ExportedSnapshot& snapshot);
  void watch(const std::vector<int>& readers);
  void work(SnapshotReader reader);
  const Chunk* claim_chunk();
  void read_chunk(SnapshotReader& reader, const Chunk& chunk);
  // The caller of these two must hold `mutex_`.
  void finish_chunk(const Chunk& chunk);
  void post(Piece piece);
  // Returns false if the queue is still full after `patience`. Throws Cancelled.
  bool wait_for_room(Duration patience = Duration::max());

  std::shared_ptr<const PostgresSurvey> survey_;
  const Config& config_;
  SnapshotRequest request_;
  std::stop_source cancel_;
  std::stop_callback<std::function<void()>> cancel_on_stop_;
  std::vector<Chunk> chunks_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  Status status_;
  std::exception_ptr failure_;
  std::map<TableId, TableProgress> tables_;
  std::size_t next_chunk_ = 0;
  std::size_t working_ = 0;
  std::deque<Piece> ready_;
  std::size_t ready_bytes_ = 0;
  Instant last_wanted_ = Clock::now();
  std::jthread thread_;
};

}  // namespace tidemark::postgres
