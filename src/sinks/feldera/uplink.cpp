#include "sinks/feldera/uplink.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/units.h"
#include "os/wait.h"

namespace tidemark::feldera {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPausedPollGap = 200ms;
constexpr Duration kTimeForStrays = 2s;

// Quick answers are noticed quickly, and a long stall is not hammered.
Duration poll_gap(Duration waited) { return std::clamp<Duration>(waited / 4, 2ms, 200ms); }

}  // namespace

void Uplink::send(const InputTable& table, std::string_view events) {
  // A paused pipeline would hold the request until a proxy gave it up.
  while (api_.latest_stats().paused) {
    if (!patience_.outwaits_pauses) throw RetryError{"the Feldera pipeline is paused"};
    sleep(kPausedPollGap);
    api_.stats();
  }
  session_.require_lease();
  unmarked_[&table] = api_.ingress(table, events);
}

void Uplink::outwait_strays(const std::vector<const InputTable*>& tables) {
  for (const InputTable* const table : tables) cover(*table);
  wait_until_taken();
  sleep(kTimeForStrays);
}

void Uplink::wait_until_taken() {
  Tokens queued = unmarked_;
  wait_until([&] { return reached(queued, Completion::Taken); }, "take its input");
}

bool Uplink::begin() {
  // Otherwise the transaction would take in earlier input, which no token or query could then show.
  settle();
  bool is_ours = false;
  wait_until(
      [&] {
        is_starting_ = true;
        std::optional<std::uint64_t> id = api_.start_transaction();
        is_starting_ = false;
        is_ours = id.has_value();
        if (!id) id = api_.stats().open_transaction;
        if (id) adopt(*id);
        return id.has_value();
      },
      "finish its last commit");
  // A start succeeds after a restart too. There is no record by which to undo that transaction, so
  // the restart must be noticed while it is empty.
  api_.stats();
  return is_ours;
}

void Uplink::adopt(std::uint64_t transaction) {
  transaction_ = transaction;
  began_ = Clock::now();
}

void Uplink::wait_for_earlier_commits() {
  wait_until([this] { return api_.stats().has_committed(transaction_ - 1); },
             "finish its last commit");
}

Duration Uplink::transaction_age() const {
  return in_transaction() ? Clock::now() - began_ : Duration{};
}

void Uplink::commit() {
  wait_until_taken();
  // A commit names no transaction, so it would end whichever is open.
  if (api_.stats().open_transaction != transaction_)
    throw RetryError{"someone else ended the Feldera transaction"};
  session_.require_lease();
  api_.commit_transaction();
  checkpoint(std::exchange(transaction_, 0));
}

void Uplink::mark(BatchId through) {
  ensure(!in_transaction(), "nothing inside a transaction is marked");
  if (!unmarked_.empty() || pending_.empty()) checkpoint();
  pending_.back().through = through;
}

std::optional<Instant> Uplink::poll() {
  if (pending_.empty()) return std::nullopt;
  if (Clock::now() < next_poll_) return next_poll_;

  const auto complete = std::ranges::find_if_not(pending_, [this](Checkpoint& checkpoint) {
    return reached(checkpoint.tokens, Completion::Complete);
  });
  if (complete != pending_.begin()) {
    // Tokens succeed after a restart too, and can read complete just before a commit is over.
    const Stats& stats = api_.stats();
    BatchId through = 0;
    for (auto count = complete - pending_.begin();
         count > 0 && stats.has_committed(pending_.front().transaction); --count) {
      through = std::max(through, pending_.front().through);
      pending_.pop_front();
    }
    if (through > 0) session_.receipts->durable_through(through);
  }
  if (pending_.empty()) return std::nullopt;
  note_progress_of_commit();
  check_timeout(std::max(pending_.front().since, commit_moved_), "complete what it was sent");
  next_poll_ = Clock::now() + poll_gap(Clock::now() - pending_.front().since);
  return next_poll_;
}

void Uplink::settle() {
  if (!unmarked_.empty()) checkpoint();
  while (const auto again = poll()) {
    api_.check_now_and_then();
    sleep(*again - Clock::now());
  }
}

void Uplink::checkpoint(std::uint64_t transaction) {
  pending_.push_back({std::exchange(unmarked_, {}), Clock::now(), transaction});
}

// A large commit takes many steps. To give it up would only send the same work again.
void Uplink::note_progress_of_commit() {
  const Stats& stats = api_.latest_stats();
  const bool has_stepped = std::exchange(steps_seen_, stats.steps_begun) != stats.steps_begun;
  const std::uint64_t ours = pending_.front().transaction;
  if (has_stepped && ours != 0 && stats.current_transaction == ours) commit_moved_ = Clock::now();
}

bool Uplink::reached(Tokens& tokens, Completion goal) {
  while (!tokens.empty() && api_.completion(tokens.begin()->second) >= goal) {
    tokens.erase(tokens.begin());
  }
  return tokens.empty();
}

void Uplink::wait_until(const std::function<bool()>& condition, std::string_view what) {
  const Instant since = Clock::now();
  while (!condition()) {
    check_timeout(since, what);
    api_.check_now_and_then();
    sleep(poll_gap(Clock::now() - since));
  }
}

void Uplink::sleep(Duration duration) const { sleep_or_cancel(duration, session_.stop); }

void Uplink::check_timeout(Instant since, std::string_view what) const {
  if (Clock::now() - since <= patience_.timeout) return;
  throw RetryError{
      fmt::format("Feldera did not {} within {}", what, duration_text(patience_.timeout))};
}

}  // namespace tidemark::feldera
