// Gets arrays of events into Feldera, and knows when they have taken effect.
//
// A reply of 200 means only that the array is queued; it is durable when its token reads complete,
// in the same pipeline process. Inside a transaction no token completes until the commit, and the
// commit does not wait for queued input. So a commit must follow the moment when the engine has
// taken every table's last token, and only then can completion be awaited.
//
// There is no rollback. A transaction that an earlier process left open holds part of some source
// transaction, so it is adopted and then carried on or undone, never just committed.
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

struct Patience {
  Duration timeout{};
  // Whether to wait while the Feldera pipeline is paused. Otherwise a pause is a RetryError.
  bool outwaits_pauses = true;
};

class Uplink {
 public:
  // The session needs no receipts unless batches are marked.
  Uplink(Api& api, Patience patience, SinkSession session)
      : api_{api}, patience_{patience}, session_{std::move(session)} {}

  void send(const InputTable& table, std::string_view events);
  // Makes later waits cover whatever an earlier process queued for the table.
  void cover(const InputTable& table) { send(table, "[]"); }

  // A request that was given up may still be waiting inside Feldera, and would undo later changes
  // if it landed after them. Nothing can fence it, so this gives it the chance to land first.
  void outwait_strays(const std::vector<const InputTable*>& tables);

  // Starts a transaction, once all that was sent before is complete. False if it has adopted one
  // that was open instead.
  bool begin();
  void adopt(std::uint64_t transaction);
  [[nodiscard]] bool in_transaction() const { return transaction_ != 0; }
  // Also true if a request to start a transaction got no answer.
  [[nodiscard]] bool may_be_in_transaction() const { return in_transaction() || is_starting_; }
  [[nodiscard]] std::uint64_t transaction() const { return transaction_; }
  // A start is accepted while the last commit still runs, and until then a query sees older rows.
  void wait_for_earlier_commits();
  [[nodiscard]] Duration transaction_age() const;
  // Commits the open transaction once Feldera has taken all of its input.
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
    // The transaction whose commit it waits for, or 0.
    std::uint64_t transaction = 0;
    BatchId through = 0;
  };

  void checkpoint(std::uint64_t transaction = 0);
  void note_progress_of_commit();
  // Drops the tokens that have got that far. True if none is left.
  bool reached(Tokens& tokens, Completion goal);
  void wait_until_taken();
  void wait_until(const std::function<bool()>& condition, std::string_view what);
  void sleep(Duration duration) const;
  void check_timeout(Instant since, std::string_view what) const;

  Api& api_;
  Patience patience_;
  SinkSession session_;
  Tokens unmarked_;
  std::uint64_t transaction_ = 0;
  bool is_starting_ = false;
  Instant began_;
  // When the engine was last seen to step inside one of our commits.
  Instant commit_moved_;
  std::uint64_t steps_seen_ = 0;
  std::deque<Checkpoint> pending_;
  Instant next_poll_;
};

}  // namespace tidemark::feldera
