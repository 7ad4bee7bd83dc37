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
  while (api_.paused()) {
    sleep(kPausedPollGap);
    api_.stats();
  }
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

void Uplink::begin() {
  if (in_transaction()) return;
  // Otherwise it would draw earlier input in, where neither a token nor a query could see it.
  settle();
  wait_until([this] { return api_.start_transaction() || api_.stats().transaction_open; },
             "finish its last commit");
  began_ = Clock::now();
}

Duration Uplink::transaction_age() const { return began_ ? Clock::now() - *began_ : Duration{}; }

void Uplink::commit() {
  wait_until_taken();
  // A restart takes the transaction with it.
  api_.stats();
  api_.commit_transaction();
  began_.reset();
  checkpoint(true);
}

void Uplink::mark(BatchId through) {
  ensure(!in_transaction(), "nothing inside a transaction is marked");
  if (!unmarked_.empty() || pending_.empty()) checkpoint(false);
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
    const bool committed = api_.stats().outside_transaction;
    BatchId through = 0;
    for (auto count = complete - pending_.begin();
         count > 0 && (committed || !pending_.front().ends_transaction); --count) {
      through = std::max(through, pending_.front().through);
      pending_.pop_front();
    }
    if (through > 0) session_.receipts->durable_through(through);
  }
  if (pending_.empty()) return std::nullopt;
  check_timeout(pending_.front().since, "complete what it was sent");
  next_poll_ = Clock::now() + poll_gap(Clock::now() - pending_.front().since);
  return next_poll_;
}

void Uplink::settle() {
  if (!unmarked_.empty()) checkpoint(false);
  while (const auto again = poll()) {
    api_.check_now_and_then();
    sleep(*again - Clock::now());
  }
}

void Uplink::checkpoint(bool ends_transaction) {
  pending_.push_back({std::exchange(unmarked_, {}), Clock::now(), ends_transaction});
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
  if (Clock::now() - since <= timeout_) return;
  throw RetryError{fmt::format("Feldera did not {} within {}", what, duration_text(timeout_))};
}

}  // namespace tidemark::feldera
