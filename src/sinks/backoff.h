#pragma once

#include <optional>
#include <string_view>

#include "core/retry_policy.h"
#include "sinks/sink.h"

namespace tidemark {

// For a sink that tries one request again, which costs less than a new session. The pipeline
// decides when to give up.
class Backoff {
 public:
  // `sink_name` and `session` must outlive the Backoff.
  Backoff(std::string_view sink_name, const SinkSession& session);

  // Logs why, and waits for at least as long as the server asked. Throws Cancelled. For `refused`,
  // see Receipts::retrying().
  void wait(std::string_view why, std::optional<Duration> asked = std::nullopt,
            const Event* refused = nullptr);

 private:
  std::string_view sink_name_;
  const SinkSession& session_;
  RetryPolicy policy_;
};

// Timeouts, rate limits and the server's own failures.
inline bool is_worth_retrying(long http_status) {
  return http_status == 408 || http_status == 425 || http_status == 429 || http_status >= 500;
}

}  // namespace tidemark
