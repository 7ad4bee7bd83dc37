#include "journal/segment_file.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <cerrno>
#include <charconv>
#include <utility>

#include "core/units.h"
#include "journal/bytes.h"

namespace tidemark::journal {
namespace {

constexpr std::string_view kMagic = "TIDEJRNL";
constexpr std::uint64_t kSegmentFormat = 1;
constexpr std::size_t kMarkOffset = 3 * kWordSize;
constexpr std::size_t kHeaderOffset = kMarkOffset + kWordSize;
constexpr std::size_t kFrameSize = 2 * kWordSize;
constexpr std::size_t kLargestHeader = 4 * kKiB;
constexpr std::uint64_t kReadAhead = 128 * kKiB;

std::uint64_t checksum(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string segment_name(std::uint64_t number) { return fmt::format("{:016}.journal", number); }

void store_word(std::string& out, std::size_t at, std::uint64_t value) {
  std::string word;
  ByteWriter{word}.word(value);
  word.copy(out.data() + at, kWordSize);
}

// The checksum covers the size as well as the payload.
std::string_view checked_payload(std::string_view record, std::uint64_t seed) {
  ByteReader in{record};
  const std::uint64_t expected = in.word();
  const std::string_view covered = in.rest();
  const std::string_view payload = in.raw(in.word());
  if (checksum(covered.substr(0, kWordSize + payload.size()), seed) != expected) {
    throw JournalDamaged{"a record fails its checksum"};
  }
  return payload;
}

}  // namespace

Segment Segment::empty(std::uint64_t number, const SegmentHeader& header, std::uint64_t size) {
  Extent start{.last_break = header.previous.last_break};
  start.extend(size, header.previous.through, Timestamp::min());
  return {number, header.token, start, start, start};
}

std::filesystem::path segment_path(const std::filesystem::path& directory, std::uint64_t number) {
  return directory / segment_name(number);
}

std::optional<std::uint64_t> segment_number(std::string_view name) {
  std::uint64_t number = 0;
  std::from_chars(name.data(), name.data() + name.size(), number);
  return name == segment_name(number) ? std::optional{number} : std::nullopt;
}

bool means_damage(const FileError& error) {
  const int code = error.code();
  return code == ENOENT || code == ENOTDIR || code == EISDIR || code == EIO || code == EBADMSG ||
         code == EUCLEAN;
}

std::string encode_header(const SegmentHeader& header) {
  std::string bytes{kMagic};
  ByteWriter out{bytes};
  out.word(kSegmentFormat);
  out.word(checksum(bytes, 0));
  bytes.resize(kHeaderOffset + kFrameSize);
  out.number(header.epoch.number);
  out.text(header.epoch.id);
  out.word(header.token);
  out.word(header.previous_token);
  out.number(header.previous.size);
  out.cursor(header.previous.through);
  out.time(header.previous.latest);
  out.flag(header.previous.last_break.has_value());
  if (header.previous.last_break) out.cursor(*header.previous.last_break);
  finish_record(bytes, kHeaderOffset, 0, 0);
  ensure(bytes.size() <= kLargestHeader, "an epoch's id is short");
  return bytes;
}

StoredHeader read_header(OpenFile& file, const std::filesystem::path& path) {
  std::string bytes(kLargestHeader, '\0');
  bytes.resize(file.read_at(0, bytes));
  ByteReader preamble{bytes};
  const std::string_view magic = preamble.raw(kMagic.size());
  const std::uint64_t format = preamble.word();
  if (magic != kMagic || preamble.word() != checksum(bytes.substr(0, 2 * kWordSize), 0)) {
    throw JournalDamaged{"the file is no segment"};
  }
  if (format > kSegmentFormat) {
    throw StopError{fmt::format("{} is in journal format {}, and this tidemark reads format {}",
                                path.string(), format, kSegmentFormat),
                    "run the version of tidemark that wrote it, or a later one"};
  }
  const std::uint64_t mark = preamble.word();
  ByteReader in{checked_payload(preamble.rest(), 0)};
  StoredHeader stored{.size = kHeaderOffset + kFrameSize + in.left()};
  SegmentHeader& header = stored.header;
  header.epoch.number = in.number();
  header.epoch.id = in.text();
  header.token = in.word();
  header.previous_token = in.word();
  header.previous.size = in.number();
  header.previous.through = in.cursor();
  header.previous.latest = in.time();
  if (in.flag()) header.previous.last_break = in.cursor();
  in.require_end();
  stored.is_marked = mark == header.token;
  return stored;
}

void write_mark(OpenFile& file, std::uint64_t token) {
  std::string mark;
  ByteWriter{mark}.word(token);
  file.write_at(kMarkOffset, mark);
}

void begin_record(const JournalEntry& entry, std::string& out) {
  out.append(kFrameSize, '\0');
  ByteWriter writer{out};
  writer.cursor(entry.through);
  writer.time(entry.captured);
}

void finish_record(std::string& out, std::size_t start, std::uint64_t token, std::uint64_t offset) {
  store_word(out, start + kWordSize, out.size() - start - kFrameSize);
  store_word(out, start, checksum(std::string_view{out}.substr(start + kWordSize), token + offset));
}

RecordScanner::RecordScanner(FileSystem& files, const std::filesystem::path& directory,
                             const Segment& segment)
    : files_{&files},
      path_{segment_path(directory, segment.number)},
      token_{segment.token},
      passed_{segment.start} {}

std::string_view RecordScanner::peek(std::uint64_t size, std::uint64_t limit) {
  const std::uint64_t offset = passed_.size;
  if (offset + size > buffer_offset_ + buffer_.size()) {
    // The buffer is kept only if the read succeeds, and not after an outsized record.
    std::string filled = std::exchange(buffer_, {});
    if (filled.capacity() > 4 * kMiB) std::string{}.swap(filled);
    filled.resize(std::min(size + kReadAhead, limit - offset));
    filled.resize(files_->open(path_, FileSystem::Access::Read)->read_at(offset, filled));
    if (filled.size() < size) throw JournalDamaged{"the file ends early"};
    buffer_ = std::move(filled);
    buffer_offset_ = offset;
  }
  return std::string_view{buffer_}.substr(offset - buffer_offset_, size);
}

Record RecordScanner::next(std::uint64_t limit) {
  if (limit < passed_.size + kFrameSize) throw JournalDamaged{"the file ends early"};
  const std::uint64_t payload_size = ByteReader{peek(kFrameSize, limit).substr(kWordSize)}.word();
  if (payload_size > limit - passed_.size - kFrameSize) throw JournalDamaged{"a record is torn"};
  const std::uint64_t size = kFrameSize + payload_size;
  ByteReader in{checked_payload(peek(size, limit), token_ + passed_.size)};
  const Record record{passed_.through, in.cursor(), in.time(), in.rest()};
  if (record.through.after < record.from.after) throw_malformed("an entry runs backwards");
  passed_.extend(passed_.size + size, record.through, record.captured);
  return record;
}

}  // namespace tidemark::journal
