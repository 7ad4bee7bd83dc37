#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <set>
#include <thread>

#include "core/batch.h"
#include "pipeline/mailbox.h"
#include "transform/sink_copy.h"
#include "state/state.h"
#include "sources/postgres/catalog/table_facts.h"
#include "sources/postgres/read/keyed_reader.h"

namespace tidemark {

struct BackfillJob {
  TableId table = 0;
  std::vector<std::size_t> sinks;
  Backfill progress;
};

struct BackfillChunk {
  // Reads and Deletes, or one Truncate. For a document they hold only keys.
  std::unique_ptr<Batch> rows;
  std::vector<std::size_t> sinks;
  // Nothing if it may go at any place in the stream.
  std::optional<postgres::KeyedReader::Reading> reading;
  Instant read_at;
  // Where the job stands once this chunk is durable.
  Backfill progress;
  // On the last: the sinks in whose shared destination rows that the source lacks were left.
  std::set<std::size_t> unswept;
};

// The thread that reads one job's chunks, a few ahead. Destroying it abandons them.
class ChunkReader {
 public:
  struct Status {
    std::size_t writers_awaited = 0;
    std::uint64_t estimated_rows = 0;
    // A commit that was visible at that time is below that position, though the WAL has other
    // records above it that nothing may flush for a while.
    Instant settled_at;
    Lsn settled_position;
    // For a person. Other failures go to the mailbox.
    std::exception_ptr failure;
  };

  ChunkReader(const Config& config, const SourceSchema& schema, BackfillJob job, Mailbox& mailbox,
              const TableChangeCheck& tables_changed);

  std::optional<BackfillChunk> take();
  void taken_are_durable();
  [[nodiscard]] Status status() const;

 private:
  using Reader = postgres::KeyedReader;

  void run(const std::stop_token& stop);
  void wait_out_writers(Reader& reader, bool anywhere, const std::stop_token& stop);
  void let_sinks_catch_up(Reader& reader, const std::stop_token& stop);
  void truncate_where_needed(Reader& reader, const std::stop_token& stop);
  void read_in_order(Reader& reader, const std::stop_token& stop);
  void sweep(Reader& reader, std::size_t sink, const std::stop_token& stop);
  void spare_shared_rows(std::size_t sink);
  void read_listed(Reader& reader, const std::stop_token& stop);
  void read_keys(Reader& reader, std::span<const std::string> keys,
                 const std::vector<std::size_t>& sinks, const std::stop_token& stop);

  [[nodiscard]] bool deletes_by_source_key(std::size_t sink) const;
  [[nodiscard]] static std::unique_ptr<Batch> new_chunk();
  void add_row(Batch& chunk, Op op, Row scanned_row) const;
  void post_and_wait(BackfillChunk chunk, Reader& reader, const std::stop_token& stop);
  void post(BackfillChunk chunk, Reader& reader, const std::stop_token& stop);
  void note_flushed_wal(Reader& reader);

  const Config& config_;
  const SourceSchema& schema_;
  const postgres::SourceTable& table_;
  const Document* document_;
  BackfillJob job_;
  Mailbox& mailbox_;
  const TableChangeCheck& tables_changed_;
  BatchLimits limits_;
  Instant next_post_;
  std::set<std::size_t> unswept_;

  mutable std::mutex mutex_;
  std::condition_variable_any taken_;
  std::deque<BackfillChunk> ready_;
  bool taken_are_durable_ = true;
  Status status_;
  std::jthread thread_;
};

}  // namespace tidemark
