#pragma once

#include <memory>
#include <optional>

#include "journal/entry_codec.h"
#include "journal/run_index.h"

namespace tidemark::journal {

// Reads the run for one thread, while the writer changes it. See Segments for the contracts.
class RunScanner {
 public:
  explicit RunScanner(std::shared_ptr<RunIndex> index) : index_{std::move(index)} {}

  std::optional<JournalEntry> read_after(Position after);
  std::optional<Cursor> find(Timestamp time);

 private:
  void enter(const Segment& segment);
  // Gives records to `visit` until it returns true or the segment ends. False if the segment has
  // left the run meanwhile.
  template <typename Visit>
  bool scan(const Segment& segment, Visit visit);
  // Whether the run still holds anything of the segment beyond `sound`.
  bool holds_beyond(const Segment& segment, const Extent& sound);
  void note_damage(const Segment& segment, const Extent& sound);

  std::shared_ptr<RunIndex> index_;
  BatchDecoder decoder_;
  std::optional<RecordScanner> records_;
  std::uint64_t segment_number_ = 0;
};

}  // namespace tidemark::journal
