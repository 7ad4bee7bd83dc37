#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "net/http_client.h"
#include "sinks/feldera/program.h"

namespace tidemark::feldera {

struct Endpoint {
  // Up to and including the pipeline's name.
  std::string url;
  net::HttpOptions http;
  Duration timeout = std::chrono::seconds{60};
};

struct Stats {
  std::string incarnation;
  bool paused = false;
  // Started through the API, by anyone, and not yet told to commit.
  bool transaction_open = false;
  // Neither open nor committing.
  bool outside_transaction = true;
};

enum class Completion : std::uint8_t { Queued, Taken, Complete };

// One pipeline's HTTP calls, tied to the process that was running when this object was made. If
// that process is found to have been replaced, any call throws RetryError.
class Api {
 public:
  Api(Endpoint endpoint, std::stop_token stop);

  void stop_on(std::stop_token stop) { stop_ = std::move(stop); }
  [[nodiscard]] const std::string& incarnation() const { return incarnation_; }

  // As of the last stats.
  [[nodiscard]] bool paused() const { return paused_; }
  // An ingress request was given up with no answer, and may yet be applied.
  [[nodiscard]] bool abandoned_a_request() const { return awaiting_ingress_; }

  Stats stats();
  // Looks at the stats, unless that was done within the last second.
  void check_now_and_then();
  std::vector<InputTable> input_tables();

  // Queues one JSON array of events, whole or not at all. The token covers it, and everything that
  // anyone sent to that table in this way before.
  std::string ingress(const InputTable& table, std::string_view events);
  Completion completion(const std::string& token);
  // False if one is open or still committing.
  bool start_transaction();
  // Only begins the commit.
  void commit_transaction();
  // Gives each row of the result as a JSON object. Returns only if there were no others.
  void query(const std::string& sql, const std::function<void(std::string_view)>& on_row);

 private:
  net::HttpResponse send(const std::string& path, net::HttpRequest request = {});
  std::string expect_success(net::HttpResponse response, std::string_view action);

  Endpoint endpoint_;
  std::stop_token stop_;
  net::HttpClient client_;
  // Asks for the stats while the other waits.
  net::HttpClient stats_client_;
  std::string incarnation_;
  bool paused_ = false;
  bool awaiting_ingress_ = false;
  Instant next_check_;
};

}  // namespace tidemark::feldera
