#include "journal/segment_writer.h"

#include <algorithm>
#include <cerrno>
#include <random>

#include "journal/recovery.h"
#include "os/log.h"

namespace tidemark::journal {
namespace {

using Access = FileSystem::Access;

std::uint64_t segment_size(std::uint64_t max_size) {
  return std::clamp(max_size / 16, 16 * kKiB, 64 * kMiB);
}

std::uint64_t new_token() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>{1}(device);
}

// False if the disk refuses.
template <typename Action>
bool attempt(Action action) {
  try {
    action();
    return true;
  } catch (const FileError& error) {
    log::debug("journal: {}", error.cause());
    return false;
  }
}

}  // namespace

SegmentWriter::SegmentWriter(RunIndex& index, const Segments::Options& options)
    : index_{index},
      epoch_{options.epoch},
      max_size_{options.max_size},
      disk_{index.files, index.directory} {
  if (!attempt([&] { take_stock(); })) return;
  index_.segments =
      recover_run(index_.files, index_.directory, unwanted_, epoch_, options.synced_below);
  for (const Segment& segment : index_.segments) index_.size += segment.end.size;
  std::erase_if(unwanted_, [&](std::uint64_t number) {
    return std::ranges::binary_search(index_.segments, number, {}, &Segment::number);
  });
  remove_unwanted();
  truncate_last();
}

void SegmentWriter::take_stock() {
  unwanted_ = list_segments(index_.files, index_.directory);
  if (!unwanted_.empty()) next_number_ = unwanted_.back() + 1;
  is_listed_ = true;
}

std::uint64_t SegmentWriter::room_below_max_size() {
  const std::uint64_t max_size = max_size_;
  const std::scoped_lock lock{index_.mutex};
  return max_size - std::min(max_size, index_.size);
}

std::uint64_t SegmentWriter::room() { return disk_.grant(room_below_max_size()); }

bool SegmentWriter::has_room_for(std::uint64_t bytes) {
  return bytes <= room_below_max_size() && disk_.grant(bytes) == bytes;
}

bool SegmentWriter::append(const JournalEntry& entry) {
  ensure(index_.segments.empty() || entry.from == index_.segments.back().end.through,
         "an entry starts where the run ends");
  ensure(entry.from.after <= entry.through.after, "an entry runs forwards");
  const bool fits_last = open_ && index_.segments.back().end.size < segment_size(max_size_);
  const bool is_stored = fits_last ? append_to_last(entry) : append_to_new(entry);
  if (is_stored) disk_.spend(buffer_.size());
  if (buffer_.capacity() > 4 * kMiB) std::string{}.swap(buffer_);
  return is_stored;
}

void SegmentWriter::encode(const JournalEntry& entry, BatchEncoder& encoder, std::uint64_t token,
                           std::uint64_t offset) {
  const std::size_t start = buffer_.size();
  begin_record(entry, buffer_);
  if (entry.batch) encoder.encode(*entry.batch, buffer_);
  finish_record(buffer_, start, token, offset);
}

bool SegmentWriter::append_to_last(const JournalEntry& entry) {
  Segment& last = index_.segments.back();
  buffer_.clear();
  encode(entry, encoder_, last.token, last.end.size);
  if (!has_room_for(buffer_.size())) {
    if (entry.batch) encoder_.take_back();
    return false;
  }
  if (!attempt([&] { open_->write_at(last.end.size, buffer_); })) {
    truncate_last();
    return false;
  }
  const std::scoped_lock lock{index_.mutex};
  last.end.extend(last.end.size + buffer_.size(), entry.through, entry.captured);
  last.is_synced = false;
  index_.size += buffer_.size();
  return true;
}

bool SegmentWriter::append_to_new(const JournalEntry& entry) {
  if (!is_listed_) {
    if (!attempt([&] { take_stock(); })) return false;
    remove_unwanted();
  }
  SegmentHeader header{.epoch = epoch_, .token = new_token(), .previous = {.through = entry.from}};
  if (!index_.segments.empty()) {
    header.previous_token = index_.segments.back().token;
    header.previous = index_.segments.back().end;
  }
  buffer_ = encode_header(header);
  Segment segment = Segment::empty(next_number_, header, buffer_.size());
  BatchEncoder encoder;
  encode(entry, encoder, segment.token, segment.start.size);
  segment.end.extend(buffer_.size(), entry.through, entry.captured);
  if (!has_room_for(buffer_.size())) return false;

  ++next_number_;
  are_names_synced_ = false;
  if (index_.segments.empty()) are_parents_synced_ = false;
  std::unique_ptr<OpenFile> file;
  const bool is_written = attempt([&] {
    index_.files.make_directory(index_.directory);
    file = index_.files.open(path_of(segment.number), Access::Create);
    file->write_at(0, buffer_);
  });
  if (!is_written) {
    if (file) unwanted_.push_back(segment.number);
    remove_unwanted();
    return false;
  }
  open_ = std::move(file);
  encoder_ = std::move(encoder);
  const std::scoped_lock lock{index_.mutex};
  index_.segments.push_back(segment);
  index_.size += segment.end.size;
  return true;
}

void SegmentWriter::sync_names() {
  if (!are_names_synced_) index_.files.sync_directory(index_.directory);
  are_names_synced_ = true;
  // Any directory above may have been made for the journal, by this process or an earlier one.
  for (std::filesystem::path above = index_.directory;
       !are_parents_synced_ && above.has_relative_path();) {
    above = above.parent_path();
    try {
      index_.files.sync_directory(above.empty() ? "." : above);
    } catch (const FileError& error) {
      // We made nothing in a directory that we may not read, or that lies on a read-only image.
      if (error.code() != EACCES && error.code() != EINVAL && error.code() != EROFS) throw;
    }
  }
  are_parents_synced_ = true;
}

bool SegmentWriter::sync() {
  std::deque<Segment>& segments = index_.segments;
  if (segments.empty()) return true;
  // The order is what gives a mark its meaning: see recovery.h.
  const bool is_synced = attempt([&] {
    sync_names();
    for (Segment& segment : segments) {
      if (segment.is_synced) continue;
      const bool is_open = open_ && &segment == &segments.back();
      const auto reopened =
          is_open ? nullptr : index_.files.open(path_of(segment.number), Access::Write);
      OpenFile& file = is_open ? *open_ : *reopened;
      if (!is_open || segment.durable.size == segment.start.size) write_mark(file, segment.token);
      file.sync();
      const std::scoped_lock lock{index_.mutex};
      segment.durable = segment.end;
      segment.is_synced = true;
    }
  });
  if (is_synced) return true;
  // The kernel may have dropped the pages that it failed to write, so a second sync proves nothing.
  const auto doubtful = std::ranges::find_if(
      segments, [](const Segment& segment) { return segment.durable.size < segment.end.size; });
  if (doubtful != segments.end()) cut(doubtful - segments.begin(), doubtful->durable);
  return false;
}

void SegmentWriter::trim(Position needed_after, std::optional<Timestamp> keep_since) {
  const auto kept = std::ranges::find_if(index_.segments, [&](const Segment& segment) {
    return segment.end.through.after > needed_after ||
           (keep_since && segment.end.latest >= *keep_since);
  });
  remove_oldest(kept - index_.segments.begin());
}

void SegmentWriter::cut_at_damage() {
  std::vector<RunIndex::Damage> damage;
  {
    const std::scoped_lock lock{index_.mutex};
    damage.swap(index_.damage);
  }
  for (const auto& [number, sound] : damage) {
    const auto segment = std::ranges::find(index_.segments, number, &Segment::number);
    if (segment != index_.segments.end() && sound.size < segment->end.size) {
      cut(segment - index_.segments.begin(), sound);
    }
  }
}

void SegmentWriter::remove_oldest(std::size_t count) {
  if (count == 0) return;
  if (count == index_.segments.size()) open_.reset();
  {
    const std::scoped_lock lock{index_.mutex};
    for (; count > 0; --count) {
      unwanted_.push_back(index_.segments.front().number);
      index_.size -= index_.segments.front().end.size;
      index_.segments.pop_front();
    }
  }
  remove_unwanted();
}

void SegmentWriter::cut(std::size_t index, Extent end) {
  open_.reset();
  {
    const std::scoped_lock lock{index_.mutex};
    std::deque<Segment>& segments = index_.segments;
    Segment& holder = segments[index];
    index_.size -= holder.end.size - end.size;
    holder.end = end;
    holder.is_synced = false;
    if (holder.durable.size > end.size) holder.durable = end;
    for (const std::size_t kept = index + (holder.has_entries() ? 1 : 0); segments.size() > kept;) {
      unwanted_.push_back(segments.back().number);
      index_.size -= segments.back().end.size;
      segments.pop_back();
    }
  }
  // What was cut may be marked, and must be gone for good before the next sync marks anything.
  are_names_synced_ = false;
  remove_unwanted();
  truncate_last();
}

// A failure does no harm: the next segment's header says where this one ends.
void SegmentWriter::truncate_last() {
  open_.reset();
  if (index_.segments.empty()) return;
  const Segment& last = index_.segments.back();
  attempt([&] {
    const auto file = index_.files.open(path_of(last.number), Access::Write);
    if (file->size() > last.end.size) file->truncate(last.end.size);
  });
}

void SegmentWriter::remove_unwanted() {
  std::erase_if(unwanted_, [&](std::uint64_t number) {
    return attempt([&] { index_.files.remove(path_of(number)); });
  });
  if (index_.segments.empty()) {
    attempt([&] { index_.files.remove_empty_directory(index_.directory); });
  }
}

}  // namespace tidemark::journal
