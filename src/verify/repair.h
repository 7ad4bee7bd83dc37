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

  // Without a key, only a full load mends it.
  void add(const std::optional<std::string>& source_key);
  [[nodiscard]] bool needs_load() const { return request_.kind == BackfillRequest::Kind::Reload; }
  // Call after the last row.
  const BackfillRequest& request();
  // The pipeline has taken the request.
  void hand_over();

 private:
  std::filesystem::path state_dir_;
  BackfillRequest request_;
  // Ours to remove, until the pipeline has taken it.
  std::unique_ptr<File> keys_;
  std::uint64_t size_ = 0;
};

}  // namespace tidemark
