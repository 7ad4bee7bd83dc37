// The one queue between capture and the lanes.
//
// Its tail is the latest entries, in memory, so lanes that keep up cost no disk I/O. Older ones
// that somebody still needs are written out to segments. An entry that is dropped without being
// written leaves a hole, which only the source can fill. What to write and what to drop is not
// decided here: see engine/backlog.h.
//
// One thread writes. Each lane reads through a Reader of its own, by position, so it does not
// matter to a lane whether the writer has started again.
#pragma once

#include <deque>
#include <mutex>
#include <set>
#include <vector>

#include "journal/segments.h"
#include "os/wait.h"

namespace tidemark {

class Journal {
 public:
  class Reader {
   public:
    struct Result {
      // Consecutive. The first may begin before the cursor that was asked for.
      std::vector<JournalEntry> entries;
      // Without entries: how far the stream is known to be empty. Nothing if the journal lacks
      // what comes next.
      std::optional<Cursor> end;
    };

    // `wakeup` is notified whenever there may be more.
    Reader(std::shared_ptr<Journal> journal, const Wakeup& wakeup);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader();

    // As many entries as make one batch within `limits`, and at least one if there is any.
    Result read_after(Position after, const BatchLimits& limits);
    // True if this reader's last read came from the in-memory tail.
    [[nodiscard]] bool is_near_end() const { return disk_ == nullptr; }

   private:
    std::optional<Result> read_tail(Position after, const BatchLimits& limits);

    std::shared_ptr<Journal> journal_;
    const Wakeup& wakeup_;
    std::unique_ptr<Segments::Reader> disk_;
    // An entry that was read from disk and did not fit in the last batch.
    std::optional<JournalEntry> spare_;
  };

  // A new journal has no end, and readers wait, until restart_at().
  Journal(FileSystem& files, const Segments::Options& options) : segments_{files, options} {}

  // Where the writer stands.
  [[nodiscard]] std::optional<Cursor> end() const;
  // The end of the last entry with events.
  [[nodiscard]] Position last_event() const;
  // Whether the journal has everything from `position` to its end, with no hole.
  [[nodiscard]] bool holds_after(Position position) const;
  [[nodiscard]] const Segments& segments() const { return segments_; }
  void wake_readers() const;

  // Only the writer's thread may call the members from here on.
  Segments& segments() { return segments_; }
  // Empties the tail.
  void restart_at(Cursor cursor);
  // The batch is null for a stretch of log that held nothing.
  void append(std::unique_ptr<Batch> batch, Cursor through, Timestamp captured);
  [[nodiscard]] std::size_t tail_bytes() const { return tail_bytes_; }
  // Null if the tail is empty. Valid until the tail changes.
  [[nodiscard]] const JournalEntry* oldest() const {
    return tail_.empty() ? nullptr : &tail_.front();
  }
  [[nodiscard]] bool is_on_disk(const JournalEntry& entry) const;
  void drop_oldest();
  // False if the segments have no room for it, or do not end where it begins.
  [[nodiscard]] bool write_out(const JournalEntry& entry);
  // As write_out(), for the whole tail up to end().
  [[nodiscard]] bool write_out_all(Timestamp now);

 private:
  void push(JournalEntry entry);
  [[nodiscard]] Cursor tail_begin() const {
    return tail_.empty() ? entries_end_ : tail_.front().from;
  }

  Segments segments_;
  mutable std::mutex mutex_;
  std::deque<JournalEntry> tail_;
  std::size_t tail_bytes_ = 0;
  // The end of the last entry. No event lies between it and `end_`.
  Cursor entries_end_;
  std::optional<Cursor> end_;
  Position last_event_;
  std::multiset<const Wakeup*> readers_;
};

}  // namespace tidemark
