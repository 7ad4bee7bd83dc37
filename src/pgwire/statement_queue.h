#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "pgwire/connection.h"

namespace tidemark::postgres {

// Sends statements without waiting for each, and prepares each text once. The connection is free
// for other use only after drain().
class StatementQueue {
 public:
  explicit StatementQueue(Connection& sql) : sql_{sql} {}

  // Adds a parameter for the next statement. std::nullopt is SQL's NULL.
  void bind(std::optional<std::string_view> parameter);
  // Queues the statement, and drains a full queue. With `needs_row`, changing no row counts as a
  // miss.
  void add(const std::string& statement, bool needs_row = false);

  // Waits for all queued statements, and throws the first error. Those after it were not run.
  void drain();
  // Whether a `needs_row` statement has changed no row since this was last called.
  bool take_miss() { return std::exchange(missed_, false); }

 private:
  struct Sent {
    // Set for the step that prepares it.
    std::optional<std::string> prepares;
    bool needs_row = false;
  };

  Connection& sql_;
  std::unordered_map<std::string, std::string> names_;
  std::size_t names_made_ = 0;
  std::vector<Sent> sent_;
  std::size_t bytes_sent_ = 0;
  std::string parameters_;
  std::vector<std::optional<std::size_t>> offsets_;
  bool missed_ = false;
};

}  // namespace tidemark::postgres
