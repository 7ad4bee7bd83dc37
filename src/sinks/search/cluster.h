#pragma once

#include <nlohmann/json.hpp>
#include <stop_token>
#include <string>

#include "sinks/http_settings.h"

namespace tidemark::search {

using Json = nlohmann::json;

inline constexpr std::string_view kPrivilegesFix =
    "grant the role read, write, create_index and manage on the sink's indexes, and on OpenSearch "
    "also the cluster permission cluster_composite_ops";

struct Answer {
  long status = 0;
  // Null if it is not JSON.
  Json body;
  std::optional<Duration> retry_after;

  [[nodiscard]] bool ok() const { return status / 100 == 2; }
};

// Null unless every step of the path is there.
const Json& member(const Json& object, std::initializer_list<const char*> path);
// The type and reason of the error in an answer or in one item of it.
std::string error_text(const Json& holder);
// Whether the error in an answer, or in one item of it, may pass with nobody's help.
bool is_passing(long status, const Json& holder);
// Sorts a failure into retry or stop.
[[noreturn]] void throw_error(long status, const Json& holder, std::string_view job);

// OpenSearch's REST API, as far as Elasticsearch shares it.
class Cluster {
 public:
  Cluster(const HttpTarget& target, Duration timeout, std::stop_token stop);

  void stop_on(std::stop_token stop) { stop_ = std::move(stop); }

  // Returns the answer whatever its HTTP status.
  Answer send(const char* method, const std::string& path,
              std::optional<std::string_view> body = std::nullopt,
              std::string_view content_type = "application/json");
  // Returns the answer's JSON object, and throws for a status that is not 2xx.
  Json call(const char* method, const std::string& path, const Json& body = nullptr);

  // A POST whose answer is checked to be JSON, and left as it is.
  std::string call_raw(const std::string& path, const Json& body,
                       std::size_t largest_reply = net::kLargestReply);

 private:
  std::string base_;
  Duration timeout_;
  std::stop_token stop_;
  net::HttpClient http_;
};

}  // namespace tidemark::search
