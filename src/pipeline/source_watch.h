#pragma once

#include <atomic>
#include <stop_token>
#include <string>
#include <thread>

#include "pipeline/mailbox.h"
#include "postgres/connection.h"

namespace tidemark {

// Polls the source for what the stream does not say. On a thread of its own, so that a slow answer
// never delays a status update. A reason to stop goes to the mailbox.
class SourceWatch {
 public:
  struct Subject {
    std::string url;
    std::string publication;
    std::string fingerprint;
  };

  SourceWatch(Subject subject, Mailbox& mailbox);

  [[nodiscard]] bool publication_changed() const { return publication_changed_; }
  [[nodiscard]] bool shutting_down() const { return shutting_down_; }
  // Asks at once, on the caller's connection.
  bool publication_changed(postgres::Connection& sql) const;

 private:
  void run(const std::stop_token& stop);

  Subject subject_;
  Mailbox& mailbox_;
  std::atomic<bool> publication_changed_ = false;
  std::atomic<bool> shutting_down_ = false;
  std::jthread thread_;
};

}  // namespace tidemark
