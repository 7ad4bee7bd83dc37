// Gets arrays of events into Feldera, and knows when they have taken effect.
//
// A reply of 200 means only that the array is queued; it is durable when its token reads complete,
// in the same pipeline process. Inside a transaction no token completes until the commit, and the
// commit does not wait for queued input. So a commit must follow the moment when the engine has
// taken every table's last token, and only then can completion be awaited.
//
// There is no rollback. A transaction that an earlier process left open holds part of some source
// transaction, so it is adopted and carried on, never just committed.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sinks/feldera/api.h"
#include "sinks/sink.h"

namespace tidemark::feldera {

class Uplink {
 public:
  Uplink(Api& api, Duration timeout, SinkSession session)
      : api_{api}, timeout_{timeout}, session_{std::move(session)} {}

  void send(const InputTable& table, std::string_view events);
  // Makes later waits cover whatever an earlier process queued for the table.
  void cover(const InputTable& table) { send(table, "[]"); }

  // A request that was given up may still be waiting inside Feldera, and would undo later changes
  // if it landed after them. Nothing can fence it, so this gives it the chance to land first.
  void outwait_strays(const std::vector<const InputTable*>& tables);

  // Starts a transaction, or adopts an open one. All that was sent before is complete by then.
  void begin();
  [[nodiscard]] bool in_transaction() const { return began_.has_value(); }
  [[nodiscard]] Duration transaction_age() const;
  // One must be open.
  void commit();

  // Outside a transaction: those batches are durable once all that has been sent is complete.
  void mark(BatchId through);
  // Reports what has become durable. Returns when to ask again, if anything is still pending.
  std::optional<Instant> poll();
  // Outside a transaction: returns once all that has been sent is complete.
  void settle();

 private:
  // A table's last token covers its earlier ones.
  using Tokens = std::map<const InputTable*, std::string>;
  struct Checkpoint {
    Tokens tokens;
    Instant since;
    bool ends_transaction = false;
    BatchId through = 0;
  };

  void checkpoint(bool ends_transaction);
  // Drops the tokens that have got that far. True if none is left.
  bool reached(Tokens& tokens, Completion goal);
  void wait_until_taken();
  void wait_until(const std::function<bool()>& condition, std::string_view what);
  void sleep(Duration duration) const;
  void check_timeout(Instant since, std::string_view what) const;

  Api& api_;
  Duration timeout_;
  SinkSession session_;
  Tokens unmarked_;
  std::optional<Instant> began_;
  std::deque<Checkpoint> pending_;
  Instant next_poll_;
};

}  // namespace tidemark::feldera
