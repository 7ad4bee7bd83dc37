#pragma once

#include <memory>

#include "config/config.h"
#include "engine/verbs/backfill.h"
#include "os/file.h"

namespace tidemark {

// The rows at fault in one sink's copy of one table.
class Repair {
 public:
  Repair(const Config& config, std::string sink, const Table& table)
      : state_dir_{config.state_dir}, request_{.table = table.name, .sink = std::move(sink)} {}
  Repair(const Repair&) = delete;
  Repair& operator=(const Repair&) = delete;
  ~Repair();

  // Adds a faulty row. One without a key turns the repair into a full load.
  void add(const std::optional<std::string>& source_key);
  [[nodiscard]] bool needs_load() const { return request_.kind == BackfillRequest::Kind::Reload; }
  // Syncs the key file and returns the request. Call after the last add().
  const BackfillRequest& request();
  // Call once the pipeline has taken the request, and with it the key file.
  void hand_over();

 private:
  std::filesystem::path state_dir_;
  BackfillRequest request_;
  // The key file, which is ours to remove until the pipeline has taken it.
  std::unique_ptr<File> keys_;
  std::uint64_t size_ = 0;
};

}  // namespace tidemark
