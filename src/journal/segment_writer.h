#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "journal/disk_allowance.h"
#include "journal/entry_codec.h"
#include "journal/run_index.h"
#include "journal/segments.h"

namespace tidemark::journal {

// Makes every change to the run and its files. See Segments for the contracts.
class SegmentWriter {
 public:
  SegmentWriter(RunIndex& index, const Segments::Options& options);

  [[nodiscard]] std::uint64_t room();
  void set_max_size(std::uint64_t max_size) { max_size_ = max_size; }

  bool append(const JournalEntry& entry);
  bool sync();
  void trim(Position needed_after, std::optional<Timestamp> keep_since);
  void cut_at_damage();
  void clear() { remove_oldest(index_.segments.size()); }

 private:
  [[nodiscard]] std::filesystem::path path_of(std::uint64_t number) const {
    return segment_path(index_.directory, number);
  }
  [[nodiscard]] std::uint64_t room_below_max_size();
  [[nodiscard]] bool has_room_for(std::uint64_t bytes);
  void take_stock();

  bool append_to_last(const JournalEntry& entry);
  bool append_to_new(const JournalEntry& entry);
  void encode(const JournalEntry& entry, BatchEncoder& encoder, std::uint64_t token,
              std::uint64_t offset);
  void sync_names();

  void remove_oldest(std::size_t count);
  // Ends the run at `end`, which lies in the segment at that index.
  void cut(std::size_t index, Extent end);
  void truncate_last();
  void remove_unwanted();

  RunIndex& index_;
  Epoch epoch_;
  std::atomic<std::uint64_t> max_size_;
  DiskAllowance disk_;

  // Until the directory has been listed, it may hold segments of any number.
  bool is_listed_ = false;
  std::uint64_t next_number_ = 1;
  // Files outside the run. One that cannot be removed stays here for the next attempt.
  std::vector<std::uint64_t> unwanted_;
  bool are_names_synced_ = false;
  bool are_parents_synced_ = false;

  // The last segment, if it still takes records.
  std::unique_ptr<OpenFile> open_;
  BatchEncoder encoder_;
  std::string buffer_;
};

}  // namespace tidemark::journal
