#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "core/duty_cycle.h"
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
    // With that, where to leave Testimony::horizon.
    std::atomic<Xid>* horizon = nullptr;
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
  // The server's count of writes to its catalog, which comes late, and never on a standby.
  std::string catalog_writes_;
  DutyCycle prompted_looks_{20};
  DutyCycle routine_looks_{250};
  std::jthread thread_;
};

}  // namespace tidemark::postgres
