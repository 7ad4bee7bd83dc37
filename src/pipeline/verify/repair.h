#pragma once

#include <future>
#include <optional>
#include <stop_token>

#include "os/file.h"
#include "pipeline/config.h"
#include "pipeline/control/control_socket.h"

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
  void submit_and_wait(const ControlClient& pipeline);

 private:
  std::filesystem::path state_dir_;
  BackfillRequest request_;
  // Ours to remove, until the pipeline has taken it.
  std::unique_ptr<File> keys_;
  std::uint64_t size_ = 0;
};

// Has the pipeline carry repairs out, and runs it for as long as this lives if nothing else does.
class Repairs {
 public:
  Repairs(const Config& config, const std::stop_token& stop)
      : config_{config}, pipeline_{config.state_dir, stop} {}
  Repairs(const Repairs&) = delete;
  Repairs& operator=(const Repairs&) = delete;
  ~Repairs() { stop_own_pipeline_.request_stop(); }

  void carry_out(Repair& repair);

 private:
  void start_pipeline();

  const Config& config_;
  ControlClient pipeline_;
  std::stop_source stop_own_pipeline_;
  std::future<void> own_pipeline_;
};

}  // namespace tidemark
