// One segment's bytes.
//
//   preamble  "TIDEJRNL", the format version, and their checksum: the same in every version
//   mark      zero, overwritten with the segment's token when it is synced
//   records   each a checksum, a size and a payload: first the header, then one for each entry
//
// An entry's checksum is seeded with the token and the record's offset, so that stale blocks of
// another file never pass. No offset is written twice, the mark aside: a segment that has been cut
// short, or was left by another process, takes no more records.
#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "journal/entry.h"
#include "journal/file_system.h"

namespace tidemark::journal {

// The run's figures at the end of some record.
struct Extent {
  // The file's size up to the end of that record.
  std::uint64_t size = 0;
  Cursor through;
  // The latest time of capture within that file.
  Timestamp latest = Timestamp::min();
  // The last cursor between two transactions, which may lie in an earlier file.
  std::optional<Cursor> last_break;

  void extend(std::uint64_t new_size, const Cursor& new_through, Timestamp captured) {
    size = new_size;
    through = new_through;
    latest = std::max(latest, captured);
    if (!through.is_inside_transaction()) last_break = through;
  }
};

struct SegmentHeader {
  Epoch epoch;
  // Random, and never zero. Segments chain by token, since names and cursors recur after a cut.
  std::uint64_t token = 0;
  // Zero for the first segment of a run.
  std::uint64_t previous_token = 0;
  // Where the previous segment ends, whatever its file holds beyond that.
  Extent previous;
};

struct Segment {
  // The number in the file's name. Later segments have higher numbers.
  std::uint64_t number = 0;
  std::uint64_t token = 0;
  // The extent at the end of the header, before any entry.
  Extent start;
  Extent end;
  // The extent that the segment is cut back to if a sync fails.
  Extent durable;
  bool is_synced = false;

  static Segment empty(std::uint64_t number, const SegmentHeader& header, std::uint64_t size);
  [[nodiscard]] bool has_entries() const { return end.size > start.size; }
};

std::filesystem::path segment_path(const std::filesystem::path& directory, std::uint64_t number);
std::optional<std::uint64_t> segment_number(std::string_view name);

// Whether the bytes are gone for good, rather than out of reach for now.
bool means_damage(const FileError& error);

struct StoredHeader {
  SegmentHeader header;
  std::uint64_t size = 0;
  bool is_marked = false;
};

std::string encode_header(const SegmentHeader& header);
// Throws JournalDamaged, or a plain StopError for a later format.
StoredHeader read_header(OpenFile& file, const std::filesystem::path& path);
void write_mark(OpenFile& file, std::uint64_t token);

// The batch, if there is one, is appended between these two calls. `start` is the record's offset
// in `out`, and `offset` the one that it will have in the file.
void begin_record(const JournalEntry& entry, std::string& out);
void finish_record(std::string& out, std::size_t start, std::uint64_t token, std::uint64_t offset);

struct Record {
  Cursor from;
  Cursor through;
  Timestamp captured;
  // The encoded batch, or empty. Valid until the next record is read.
  std::string_view batch;
};

// Reads a segment's entries in order. It holds no descriptor between reads, so that an idle reader
// keeps no removed file on the disk.
class RecordScanner {
 public:
  RecordScanner(FileSystem& files, const std::filesystem::path& directory, const Segment& segment);

  // Reads no further than `limit` bytes into the file. Throws JournalDamaged or FileError.
  Record next(std::uint64_t limit);
  // The extent up to the end of the last record read.
  [[nodiscard]] const Extent& passed() const { return passed_; }

 private:
  std::string_view peek(std::uint64_t size, std::uint64_t limit);

  FileSystem* files_;
  std::filesystem::path path_;
  std::uint64_t token_;
  Extent passed_;
  std::string buffer_;
  std::uint64_t buffer_offset_ = 0;
};

}  // namespace tidemark::journal
