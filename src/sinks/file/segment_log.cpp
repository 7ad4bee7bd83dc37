#include "sinks/file/segment_log.h"

#include <fcntl.h>

#include <utility>
#include <vector>

#include "core/units.h"
#include "os/log.h"
#include "os/process.h"
#include "sinks/file/segment_names.h"
#include "sinks/file/segment_scan.h"

namespace tidemark {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kEarlySyncStep = 4 * kMiB;
// Enough for readers that keep up. Beyond it, a fast log would only crowd out other programs'
// pages, and pay for a fresh page at every write.
constexpr std::uint64_t kCachedTail = 16 * kMiB;

// Nothing for a directory with no log yet. Throws StopError if it holds another pipeline's log, or
// segments that the manifest does not know.
std::optional<Manifest> read_own_manifest(const fs::path& directory, const std::string& pipeline) {
  std::optional<Manifest> manifest = read_manifest(directory);
  if (manifest && manifest->pipeline != pipeline) {
    throw StopError{
        fmt::format("{} holds the log of pipeline {}", directory.string(), manifest->pipeline),
        "give this sink a directory of its own"};
  }
  for (const fs::path& file : jsonl_files(directory)) {
    const std::uint64_t number = segment_number(file);
    if (manifest && number > 0 && number <= manifest->segment) continue;
    std::error_code ignored;
    if (manifest && number == manifest->segment + 1 && fs::is_empty(file, ignored)) continue;
    throw StopError{fmt::format("{} is not a segment that manifest.json knows", file.string()),
                    "move it away, or give this sink an empty directory"};
  }
  return manifest;
}

// Without its newest segment there is no telling what a log held, so it is another log.
Manifest fresh_manifest(const std::string& pipeline, const std::optional<Manifest>& before) {
  return {.pipeline = pipeline, .log_id = random_id(), .segment = before ? before->segment + 1 : 1};
}

Manifest find_or_make_manifest(const fs::path& directory, const std::string& pipeline) {
  const std::optional<Manifest> manifest = read_own_manifest(directory, pipeline);
  std::error_code ignored;
  if (manifest && fs::exists(directory / segment_name(manifest->segment), ignored)) {
    return *manifest;
  }

  Manifest fresh = fresh_manifest(pipeline, manifest);
  write_manifest(directory, fresh);
  return fresh;
}

SinkStatus status_of(const Manifest& manifest, std::uint64_t size,
                     std::optional<Position> position) {
  using Contents = SinkStatus::Contents;
  return {.incarnation = manifest.log_id,
          .contents = manifest.segment == 1 && size == 0 ? Contents::Empty : Contents::NotEmpty,
          .epoch = manifest.epoch,
          .position = position};
}

SinkStatus peek_status(const fs::path& directory, const std::string& pipeline) {
  const std::optional<Manifest> manifest = read_own_manifest(directory, pipeline);
  if (!manifest || !fs::exists(directory / segment_name(manifest->segment)))
    return status_of(fresh_manifest(pipeline, manifest), 0, std::nullopt);
  const File segment{directory / segment_name(manifest->segment), O_RDONLY};
  const fs::path marks = fs::path{segment.path()}.replace_extension(".marks");
  const SegmentScan scan = fs::exists(marks) ? Marks::peek(marks, segment) : scan_segment(segment);
  return status_of(*manifest, scan.intact_size,
                   scan.position ? scan.position : manifest->position_before);
}

}  // namespace

SinkStatus SegmentLog::check(const fs::path& directory, const std::string& pipeline) {
  require_writable_directory(directory);
  if (!fs::exists(directory))
    return status_of(fresh_manifest(pipeline, std::nullopt), 0, std::nullopt);
  const auto newest_segment = [&] { return read_manifest(directory).value_or(Manifest{}).segment; };
  for (;;) {
    const std::uint64_t before = newest_segment();
    try {
      return peek_status(directory, pipeline);
    } catch (const std::runtime_error&) {
      // A rotation adds and removes files under a reader.
      if (newest_segment() == before) throw;
    }
  }
}

SegmentLog::SegmentLog(const fs::path& directory, const std::string& pipeline, LogReader& readers)
    : readers_{readers},
      directory_{lock_directory(directory, "stop it, or give this sink a directory of its own")},
      manifest_{find_or_make_manifest(directory, pipeline)},
      segment_{open_segment()} {
  std::error_code error;
  with_marks_ = fs::exists(marks_path(), error);
  if (error) throw FileError{"inspect", marks_path(), error.value()};
  const SegmentScan scan =
      with_marks_ ? marks_.emplace(marks_path()).recover(segment_) : scan_segment(segment_);
  if (const std::uint64_t torn = segment_.size() - scan.intact_size; torn > 0) {
    log::warning("removing a torn end of {} from {}", size_text(torn), segment_.path().string());
    segment_.truncate(scan.intact_size);
  }
  // What an earlier process wrote may be only in memory, and is about to count as held.
  segment_.sync();
  size_ = synced_early_ = synced_ = scan.intact_size;
  position_ = scan.position ? scan.position : manifest_.position_before;
  readers_.publish(manifest_, synced_);
}

SinkStatus SegmentLog::status() const { return status_of(manifest_, size_, position_); }

void SegmentLog::start(const Epoch& epoch, bool with_marks) {
  if (manifest_.epoch == epoch && with_marks_ == with_marks) return;
  if (std::exchange(manifest_.epoch, epoch) != epoch) position_.reset();
  with_marks_ = with_marks;
  if (size_ > 0 || (marks_ && !marks_->empty())) {
    rotate();
  } else {
    reset_marks();
    manifest_.position_before = position_;
    write_manifest(directory_.path(), manifest_);
  }
}

void SegmentLog::append(std::string_view lines, std::optional<Position> position) {
  const std::scoped_lock lock{failure_mutex_};
  if (sync_failure_) std::rethrow_exception(sync_failure_);
  if (marks_ && (position || !lines.empty())) marks_->add(size_ + lines.size(), position);
  try {
    segment_.write_at(size_, lines);
  } catch (const FileError&) {
    cut_back_to(size_);
    throw;
  }
  size_ += lines.size();
  if (position) position_ = position;
  sync_early();
}

void SegmentLog::sync_early() {
  if (size_ - synced_early_ < kEarlySyncStep) return;
  if (early_sync_.valid() && early_sync_.wait_for(Duration{}) != std::future_status::ready) return;
  synced_early_ = size_;
  early_sync_ = std::async(std::launch::async, [this, size = size_] {
    if (sync_or_cut_back() && size > kCachedTail) segment_.release_cache(0, size - kCachedTail);
  });
}

// The kernel reports a failed write only once. Left in place, the lines would pass for held.
bool SegmentLog::sync_or_cut_back() try {
  segment_.sync();
  return true;
} catch (const FileError& error) {
  // The session may end for another reason before anything throws this.
  log::warning("dropping the lines since the last sync, to write them again: {}", error.what());
  const std::scoped_lock lock{failure_mutex_};
  sync_failure_ = std::current_exception();
  cut_back_to(synced_);
  return false;
}

void SegmentLog::sync() {
  if (marks_) marks_->sync();
  if (synced_ == size_) return;
  if (early_sync_.valid()) early_sync_.get();
  if (sync_failure_ || !sync_or_cut_back()) std::rethrow_exception(sync_failure_);
  synced_early_ = synced_ = size_;
  std::error_code ignored;
  if (!fs::exists(segment_.path(), ignored)) {
    throw RetryError{
        fmt::format("{} was removed while it was being written", segment_.path().string())};
  }
  readers_.publish(manifest_, synced_);
}

void SegmentLog::rotate() {
  sync();
  const std::optional<fs::path> old_marks = marks_ ? std::optional{marks_path()} : std::nullopt;
  ++manifest_.segment;
  manifest_.size_before = size_;
  manifest_.position_before = position_;
  segment_ = open_segment();
  reset_marks();
  write_manifest(directory_.path(), manifest_);
  if (old_marks) remove_file(*old_marks);
  size_ = synced_early_ = synced_ = 0;
  readers_.publish(manifest_, 0);
}

void SegmentLog::trim(const Retention& retention) const {
  if (!retention.size && !retention.age) return;
  std::vector<fs::path> files = jsonl_files(directory_.path());
  std::erase_if(files, [this](const fs::path& file) {
    const std::uint64_t number = segment_number(file);
    return number == 0 || number >= manifest_.segment;
  });

  // Keep the newest that fit. A reader may be removing segments too.
  std::uint64_t total = size_;
  for (; !files.empty(); files.pop_back()) {
    std::error_code gone;
    const auto age = fs::file_time_type::clock::now() - fs::last_write_time(files.back(), gone);
    const std::uint64_t size = gone ? 0 : fs::file_size(files.back(), gone);
    if (gone) continue;
    total += size;
    if ((retention.size && total > *retention.size) || (retention.age && age > *retention.age)) {
      break;
    }
  }
  for (const fs::path& file : files) remove_file(file);
}

File SegmentLog::open_segment() {
  File segment{directory_.path() / segment_name(manifest_.segment), O_RDWR | O_CREAT};
  directory_.sync();
  return segment;
}

fs::path SegmentLog::marks_path() const {
  return (directory_.path() / segment_name(manifest_.segment)).replace_extension(".marks");
}

// A crashed rotation may have left a file of that name.
void SegmentLog::reset_marks() {
  marks_.reset();
  std::error_code ignored;
  if (with_marks_) {
    marks_ = Marks::create(marks_path());
  } else if (fs::exists(marks_path(), ignored)) {
    remove_file(marks_path());
  }
}

void SegmentLog::cut_back_to(std::uint64_t size) const noexcept {
  try {
    segment_.truncate(size);
  } catch (const std::exception& error) {
    log::warning("{}", error.what());
  }
}

}  // namespace tidemark
