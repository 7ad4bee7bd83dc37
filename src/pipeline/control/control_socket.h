// The Unix socket in a pipeline's state directory, through which other commands reach it. Each
// connection carries one line of JSON each way. The messages are private to one release.
#pragma once

#include <filesystem>
#include <functional>
#include <thread>

#include "os/local_socket.h"
#include "pipeline/control/control.h"

namespace tidemark {

class ControlServer {
 public:
  // The caller must hold the directory's lock.
  ControlServer(const std::filesystem::path& state_dir, Control& control);

 private:
  std::string answer(const std::string& line, const std::stop_token& stop);

  Control& control_;
  LocalListener listener_;
  std::jthread thread_;
};

// These throw StopError, also when the pipeline is not running.
class ControlClient {
 public:
  ControlClient(std::filesystem::path state_dir, std::stop_token stop)
      : state_dir_{std::move(state_dir)}, stop_{std::move(stop)} {}

  [[nodiscard]] bool pipeline_is_running() const;
  // Waits until the pipeline streams.
  [[nodiscard]] std::string submit(const BackfillRequest& request) const;
  void wait_for_end(const std::string& id,
                    const std::function<void(const BackfillStatus&)>& on_status) const;

 private:
  std::filesystem::path state_dir_;
  std::stop_token stop_;
};

}  // namespace tidemark
