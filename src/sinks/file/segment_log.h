// A directory of numbered segments that knows the last streamed event it holds.
//
// The position is read from the last whole line, or, in a format whose lines lack it, from the
// segment's Marks. The manifest carries it over a rotation, so that only one segment is ever
// scanned and the others can be deleted. Rotation syncs the old segment, then creates the new one,
// then writes the manifest; a crash between any two leaves a log that opens.
#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <future>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "core/time.h"
#include "os/file.h"
#include "sinks/file/log_reader.h"
#include "sinks/file/manifest.h"
#include "sinks/file/marks.h"
#include "sinks/sink_status.h"

namespace tidemark {

struct Retention {
  std::optional<std::uint64_t> size;
  std::optional<Duration> age;
};

class SegmentLog {
 public:
  // Locks the directory, repairs a torn end, and syncs what remains.
  SegmentLog(const std::filesystem::path& directory, const std::string& pipeline,
             LogReader& readers);

  // The status that the log would open with. Changes nothing, and is safe beside its writer.
  static SinkStatus check(const std::filesystem::path& directory, const std::string& pipeline);

  [[nodiscard]] SinkStatus status() const;
  [[nodiscard]] std::uint64_t segment_size() const { return size_; }

  // In a new epoch, the positions held so far no longer count. A segment has marks for all of its
  // lines or for none.
  void start(const Epoch& epoch, bool with_marks);
  // Whole lines, and the position of the last streamed event among them.
  void append(std::string_view lines, std::optional<Position> position);
  void sync();
  void rotate();
  // Deletes the oldest segments that are over a limit, but never the one being written.
  void trim(const Retention& retention) const;

 private:
  File open_segment();
  [[nodiscard]] std::filesystem::path marks_path() const;
  void reset_marks();
  void sync_early();
  // Called by the writer or by the early sync's thread. On failure it truncates to the last synced
  // size, sets `sync_failure_` and returns false.
  bool sync_or_cut_back();
  void cut_back_to(std::uint64_t size) const noexcept;

  LogReader& readers_;
  File directory_;
  Manifest manifest_;
  File segment_;
  bool with_marks_ = false;
  std::optional<Marks> marks_;
  std::uint64_t size_ = 0;
  std::uint64_t synced_early_ = 0;
  std::uint64_t synced_ = 0;
  std::optional<Position> position_;
  // Keeps a write from following the cut that a failed sync makes.
  std::mutex failure_mutex_;
  std::exception_ptr sync_failure_;
  // A background sync, which reports nothing durable but leaves the next sync() little to wait for.
  // Declared last, since it uses the other members.
  std::future<void> early_sync_;
};

}  // namespace tidemark
