#pragma once

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>

#include "os/file.h"
#include "sinks/sink.h"

namespace tidemark {

// What becomes of the rows that one sink refuses. The file is a stored format: see docs/sinks.md.
class DeadLetters final : public Rejects {
 public:
  // With no file, a refused row stops the pipeline. `count` outlives sessions, and starts at what
  // the file holds.
  DeadLetters(std::string sink, std::optional<std::filesystem::path> path,
              std::atomic<std::uint64_t>& count)
      : sink_{std::move(sink)}, path_{std::move(path)}, count_{count} {}

  void reject(const Event& event, const RowRefused& refusal) override;
  [[nodiscard]] bool sets_rows_aside() const override { return path_.has_value(); }
  void sync() override;

 private:
  const File& open(const std::filesystem::path& path);

  std::string sink_;
  std::optional<std::filesystem::path> path_;
  std::atomic<std::uint64_t>& count_;
  // Open only from a reject until the next sync, so that the user can move it away.
  std::optional<File> file_;
  std::uint64_t size_ = 0;
};

}  // namespace tidemark
