#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/names.h"

namespace tidemark {

// The events after the cursor are no longer kept, or the cursor is from another log.
class CursorGone : public StopError {
 public:
  using StopError::StopError;
};

// The durable part of a sink's log, for readers that keep their own place. Safe from any thread.
class DurableLog {
 public:
  struct Query {
    // A cursor; empty for the oldest event that is kept; or "now".
    std::string after;
    // The tables whose events are wanted. Empty for all.
    std::vector<TableName> tables;
    std::size_t limit = 0;
  };
  struct Entry {
    // One JSON value, on one line.
    std::string event;
    std::string cursor;
  };
  struct Page {
    std::vector<Entry> entries;
    // Where the next read starts: after the entries, and after any events that were filtered out.
    std::string cursor;
  };

  // Reads a bounded amount, so a page may be empty though more follows. Nothing while the sink has
  // not been opened. Throws UsageError and CursorGone.
  [[nodiscard]] virtual std::optional<Page> read(const Query& query) const = 0;

 protected:
  ~DurableLog() = default;
};

}  // namespace tidemark
