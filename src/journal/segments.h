// The journal's part on disk: one unbroken run of entries, in checksummed files of mode 0600.
//
// One thread writes. Any thread may ask about the run, and read it through a Reader of its own.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "journal/damage.h"
#include "journal/entry.h"
#include "journal/file_system.h"

namespace tidemark {

namespace journal {
struct RunIndex;
class SegmentWriter;
class RunScanner;
}  // namespace journal

class Segments {
 public:
  struct Options {
    // The directory must hold nothing else. It is made at the first append.
    std::filesystem::path directory;
    Epoch epoch;
    std::uint64_t max_size = 0;
    // What the run holds below this offset has been synced, if any lane needs it.
    Lsn synced_below;
  };
  struct Run {
    Cursor from;
    Cursor through;
  };

  class Reader {
   public:
    explicit Reader(std::shared_ptr<journal::RunIndex> index);
    ~Reader();

    // The entry that holds the first event after `after`, or nothing if the run does not reach from
    // there to beyond it. Cheap when it is the entry that follows the last one read. Throws
    // JournalDamaged, or RetryError if a file is out of reach for now.
    std::optional<JournalEntry> read_after(Position after);

   private:
    std::unique_ptr<journal::RunScanner> scanner_;
  };

  Segments(FileSystem& files, Options options);
  ~Segments();

  [[nodiscard]] std::optional<Run> run() const;
  [[nodiscard]] std::uint64_t size() const;
  // The size of the segments that hold anything after that position.
  [[nodiscard]] std::uint64_t size_after(Position position) const;
  // The bytes that may still be appended, by max_size and by the disk's free space.
  [[nodiscard]] std::uint64_t room() const;
  void set_max_size(std::uint64_t max_size);
  // The start of the oldest entry that was captured at or after `time` and starts between two
  // transactions, or of an earlier one if a transaction spans that time. The run's end if
  // all are older. Nothing without a run, or if it lies within one transaction. Throws as a Reader.
  [[nodiscard]] std::optional<Cursor> find(Timestamp time) const;
  [[nodiscard]] std::unique_ptr<Reader> reader() const;

  // The entry must start where the run ends, unless there is no run. False, with the run as it was,
  // if there is no room or the disk refuses.
  [[nodiscard]] bool append(const JournalEntry& entry);
  // Makes the whole run survive a power cut. False if the disk refuses: the run then ends with
  // the last entry that is known to be synced.
  [[nodiscard]] bool sync();
  // Removes the oldest segments that hold nothing after `needed_after`, and with `keep_since`, only
  // those whose entries were all captured before then. That may be all of them.
  void trim(Position needed_after, std::optional<Timestamp> keep_since = std::nullopt);
  // Ends the run before the damage that a reader has met, if one has.
  void cut_at_damage();
  void clear();

 private:
  std::shared_ptr<journal::RunIndex> index_;
  std::unique_ptr<journal::SegmentWriter> writer_;
};

}  // namespace tidemark
