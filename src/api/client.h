#pragma once

#include <filesystem>
#include <stop_token>

#include "config/api_endpoints.h"
#include "core/error.h"
#include "net/http_client.h"

namespace tidemark::api {

// Nothing answers on the socket, or the pipeline is stopping.
class NotRunning : public StopError {
 public:
  using StopError::StopError;
};

// The API, as the commands reach it through a state directory.
class Client {
 public:
  Client(std::filesystem::path state_dir, std::stop_token stop)
      : state_dir_{std::move(state_dir)}, stop_{std::move(stop)} {}

  [[nodiscard]] const std::stop_token& stop() const { return stop_; }
  [[nodiscard]] bool pipeline_is_running() const;
  // The request's URL is only a path. Gives the body of a 200. Throws NotRunning, and a Refusal for
  // any other status.
  std::string ask(net::HttpRequest request);

 private:
  std::filesystem::path state_dir_;
  std::stop_token stop_;
};

}  // namespace tidemark::api
