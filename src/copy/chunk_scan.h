#pragma once

#include <deque>
#include <mutex>

#include "copy/copy_context.h"
#include "os/spool.h"

namespace tidemark {

// Keys to look up in the source: a repair's list, or those that a sweep has found in the sink. It
// outlives a scan that is abandoned, so that the next need not list them again.
struct PendingKeys {
  // The keys not yet paged. Empty until they have been listed.
  std::optional<Spool> unread;
  // The pages that have been taken from `unread`, and whose chunks have not been sent.
  std::deque<std::vector<std::string>> unsent;
  bool is_shared = false;
};

struct Chunk {
  // Reads and Deletes, or one Truncate.
  std::unique_ptr<Batch> rows;
  // The snapshot that the rows were read under. Null if the chunk may go anywhere in the stream.
  std::shared_ptr<const ReadView> view;
  // The pending keys that this chunk answers.
  std::vector<std::string> keys;
  Instant read_at;
  // Where the job stands once this chunk is durable.
  CopyJob progress;
  // On a job's last chunk: rows that the source lacks were left, because the destination is shared.
  bool has_spared_rows = false;
};

// Reads one in-stream job's chunks a few ahead, as a task of its own.
class ChunkScan {
 public:
  struct Status {
    std::size_t writers_awaited = 0;
    std::uint64_t estimated_rows = 0;
    TableReader::Flushed flushed;
    std::exception_ptr failure;
  };

  ChunkScan(const CopyContext& context, TableId table, CopyJob job, PendingKeys& keys);
  ChunkScan(const ChunkScan&) = delete;
  ChunkScan& operator=(const ChunkScan&) = delete;
  // Gives back the keys of chunks that were not taken.
  ~ChunkScan();

  std::optional<Chunk> take();
  Status status();
  void taken_are_durable();

 private:
  enum class Next : std::uint8_t {
    Connect,
    Truncate,
    Rewait,
    Rows,
    Listed,
    ListKeys,
    Sweep,
    Finish,
    Nothing
  };

  Runner::Turn step(Instant now);
  [[nodiscard]] bool must_wait(Instant now);
  void act();
  void connect();
  void wait_out_writers(bool anywhere);
  [[nodiscard]] bool needs_truncate() const;
  void truncate();
  void begin_rows();
  void read_in_order();
  void end_rows();
  void list_sink_keys();
  void refuse_to_spare_if_required() const;
  void spare_shared_rows();
  // Looks up one page of pending keys. False when no keys are left.
  bool read_pending_keys(bool only_absent);
  std::vector<std::string> next_page();
  bool read_keys(std::vector<std::string>& page);
  [[nodiscard]] bool deletes_by_source_key() const;

  static Chunk new_chunk();
  void let_sink_catch_up();
  void post(Chunk chunk, bool then_wait = false);

  const CopyContext& context_;
  const SurveyedTable& table_;
  CopyJob job_;
  PendingKeys& keys_;
  BatchLimits limits_;
  std::stop_source cancel_;
  std::stop_callback<std::function<void()>> cancel_on_stop_;
  std::unique_ptr<TableReader> reader_;
  Next next_ = Next::Connect;
  std::size_t row_limit_;
  Instant next_post_;
  Instant next_flush_reading_;
  bool has_spared_rows_ = false;

  std::mutex mutex_;
  std::deque<Chunk> ready_;
  bool taken_are_durable_ = true;
  bool awaits_durable_ = false;
  Status status_;
  Wakeup wakeup_;
  std::unique_ptr<Runner::Task> task_;
};

}  // namespace tidemark
