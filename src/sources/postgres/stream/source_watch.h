#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "os/wait.h"
#include "pgwire/connection.h"

namespace tidemark::postgres {

// Polls the source for what the stream does not say, and for any harm that we are doing it. On a
// thread of its own, so that a slow answer never delays a status update.
class SourceWatch {
 public:
  struct Subject {
    Endpoint endpoint;
    std::string publication;
    std::string fingerprint;
    // Whether the tables are no longer as the survey found them. Null if that does not matter.
    std::function<bool(Connection&)> tables_changed;
  };

  // `wakeup` is notified of each finding.
  SourceWatch(Subject subject, const Wakeup& wakeup);

  // Throws if there is a reason to disconnect.
  void rethrow() const;
  [[nodiscard]] bool publication_changed() const { return publication_changed_; }
  [[nodiscard]] bool tables_changed() const { return tables_changed_; }
  // Asks at once, on the caller's connection.
  bool publication_changed(Connection& sql) const;

 private:
  void run(const std::stop_token& stop);
  void poll(Connection& sql);
  void look_at_tables(Connection& sql);

  Subject subject_;
  const Wakeup& wakeup_;
  // Written once, before `has_failed_`.
  std::exception_ptr failure_;
  std::atomic<bool> has_failed_ = false;
  std::atomic<bool> publication_changed_ = false;
  std::atomic<bool> tables_changed_ = false;
  bool tables_changed_last_time_ = false;
  Instant next_look_at_tables_;
  std::jthread thread_;
};

}  // namespace tidemark::postgres
