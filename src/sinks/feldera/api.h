#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "net/http_client.h"
#include "sinks/feldera/program.h"

namespace tidemark::feldera {

struct Endpoint {
  // The API's URL, up to and including the pipeline's name.
  std::string url;
  net::HttpOptions http;
  Duration timeout = std::chrono::seconds{60};
  // This process has used the pipeline, so the URL is right.
  bool has_worked = false;
};

// What a table has been sent over HTTP, by anyone. Feldera makes one endpoint for each name and
// format in an ingress URL, and keeps it for as long as its process lasts.
struct HttpInput {
  std::size_t endpoints = 0;
  std::uint64_t records = 0;
};

struct Stats {
  std::string incarnation;
  bool paused = false;
  bool resumed_from_checkpoint = false;
  // The id of a transaction that anyone has started through the API, and not yet told to commit.
  std::optional<std::uint64_t> open_transaction;
  // False if the open transaction is known to be empty, with nothing queued for it.
  bool transaction_has_input = false;
  // The id of what the engine is working on, or 0. Every ordinary step is a transaction too, and
  // reports CommitInProgress, so on a busy pipeline only the id shows that a commit is over.
  std::uint64_t current_transaction = 0;
  std::uint64_t steps_begun = 0;
  // By the table's name as a URL spells it.
  std::map<std::string, HttpInput> http_inputs;

  // The input under the one spelling of the table's name that every Tidemark pipeline uses.
  [[nodiscard]] HttpInput http_input(const InputTable& table) const;
  [[nodiscard]] bool has_committed(std::uint64_t transaction) const {
    return current_transaction == 0 || current_transaction > transaction;
  }
};

enum class Completion : std::uint8_t { Queued, Taken, Complete };

// One pipeline's HTTP calls, tied to the process that was running when this object was made. If
// that process is found to have been replaced, any call throws RetryError.
class Api {
 public:
  Api(Endpoint endpoint, std::stop_token stop);

  void stop_on(std::stop_token stop) { stop_ = std::move(stop); }
  // See Endpoint::has_worked.
  void trust_url() { endpoint_.has_worked = true; }
  [[nodiscard]] const std::string& incarnation() const { return latest_.incarnation; }

  [[nodiscard]] const Stats& latest_stats() const { return latest_; }
  // An ingress request was given up with no answer, and may yet be applied.
  [[nodiscard]] bool abandoned_a_request() const { return awaiting_ingress_; }
  // The tables that were sent rows since this incarnation was last seen. Ingress succeeds across a
  // restart, so those rows may be in the next.
  [[nodiscard]] const std::set<std::string>& unconfirmed_tables() const { return unconfirmed_; }

  const Stats& stats();
  // Looks at the stats, unless that was done within the last second.
  void check_now_and_then();
  std::vector<InputTable> input_tables();
  // Throws LoginRefused if the token lacks the write role. Changes nothing.
  void require_write_role();

  // Queues one JSON array of events, whole or not at all. The token covers it, and everything that
  // anyone sent to that table in this way before.
  std::string ingress(const InputTable& table, std::string_view events);
  // Gives the table a second HTTP endpoint, and no rows. See ownership.h.
  void add_endpoint(const InputTable& table);
  Completion completion(const std::string& token);
  // Returns the new transaction's id. Nothing if one is open, or Feldera is not ready for the next.
  std::optional<std::uint64_t> start_transaction();
  // Begins the commit without waiting for it. See Stats::has_committed().
  void commit_transaction();
  // Gives each row of the result as a JSON object. Throws if the result fails part-way.
  void query(const std::string& sql, const std::function<void(std::string_view)>& on_row);

 private:
  net::HttpResponse send(const std::string& path, net::HttpRequest request = {});
  std::string expect_success(net::HttpResponse response, std::string_view action);

  Endpoint endpoint_;
  std::stop_token stop_;
  net::HttpClient client_;
  // Polls the stats while `client_` waits for a reply.
  net::HttpClient stats_client_;
  Stats latest_;
  bool awaiting_ingress_ = false;
  std::set<std::string> unconfirmed_;
  Instant next_check_;
};

}  // namespace tidemark::feldera
