#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "os/record_file.h"
#include "sources/mysql/binlog/events.h"

namespace tidemark::mysql {

// One transaction's events, until its end shows whether they count. All but the last few wait on
// disk.
class EventSpool {
 public:
  struct Limits {
    std::filesystem::path directory;
    std::uint64_t most_bytes = 0;
  };
  struct Mark {
    std::uint64_t on_disk = 0;
    std::size_t in_memory = 0;
  };

  void add(std::string_view event, const Limits& limits);
  [[nodiscard]] Mark mark() const { return {file_ ? file_->size() : 0, tail_.size()}; }
  void roll_back_to(Mark mark);
  void clear();

  // The next event, valid until the next call. Call only after the last add().
  std::optional<std::string_view> next();

 private:
  // Events, each after its size. Each record of the file is such a run.
  std::string tail_;
  std::unique_ptr<RecordFile> file_;
  std::string_view unread_;
  bool has_read_tail_ = false;
};

}  // namespace tidemark::mysql
