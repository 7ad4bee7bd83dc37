#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "pipeline/mailbox.h"
#include "pgwire/connection.h"
#include "os/endpoint.h"

namespace tidemark {

// Polls the source for what the stream does not say, and for any harm that we are doing it. On a
// thread of its own, so that a slow answer never delays a status update. A reason to disconnect
// goes to the mailbox.
class SourceWatch {
 public:
  struct Subject {
    Endpoint endpoint;
    std::string publication;
    std::string fingerprint;
    // The server processes of a load, which hold locks.
    std::vector<int> readers;
    // Whether the tables are no longer as the session found them. Null if that does not matter.
    std::function<bool(postgres::Connection&)> tables_changed;
  };

  SourceWatch(Subject subject, Mailbox& mailbox);

  [[nodiscard]] bool publication_changed() const { return publication_changed_; }
  [[nodiscard]] bool tables_changed() const { return tables_changed_; }
  // Asks at once, on the caller's connection.
  bool publication_changed(postgres::Connection& sql) const;

 private:
  void run(const std::stop_token& stop);
  // A reason to disconnect, if there is one.
  std::optional<std::string> poll(postgres::Connection& sql);
  void look_at_tables(postgres::Connection& sql);

  Subject subject_;
  Mailbox& mailbox_;
  std::optional<int> blocked_last_time_;
  std::atomic<bool> publication_changed_ = false;
  std::atomic<bool> tables_changed_ = false;
  bool tables_changed_last_time_ = false;
  Instant next_look_at_tables_;
  std::jthread thread_;
};

}  // namespace tidemark
