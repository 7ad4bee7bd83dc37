#include "pipeline/mailbox.h"

#include <utility>

#include "core/error.h"

namespace tidemark {

void Mailbox::post(const Receipt& receipt) {
  const std::scoped_lock lock{mutex_};
  receipts_.push_back(receipt);
  wakeup_.notify();
}

void Mailbox::fail(std::exception_ptr error) {
  const std::scoped_lock lock{mutex_};
  if (!failure_) failure_ = std::move(error);
  wakeup_.notify();
}

void Mailbox::rethrow_failure() {
  const std::scoped_lock lock{mutex_};
  if (failure_) std::rethrow_exception(failure_);
}

std::vector<Receipt> Mailbox::take() {
  const std::scoped_lock lock{mutex_};
  return std::exchange(receipts_, {});
}

void Mailbox::refund(std::size_t bytes) {
  const std::scoped_lock lock{mutex_};
  if (spent_.fetch_sub(bytes) < budget_) return;
  room_.notify_all();
  wakeup_.notify();
}

void Mailbox::wait_for_room(const std::stop_token& stop) {
  std::unique_lock lock{mutex_};
  room_.wait(lock, stop, [this] { return has_room(); });
  if (stop.stop_requested()) throw Cancelled{};
}

bool Mailbox::wait_for_room(const std::stop_token& stop, Duration patience) {
  std::unique_lock lock{mutex_};
  const bool found = room_.wait_for(lock, stop, patience, [this] { return has_room(); });
  if (stop.stop_requested()) throw Cancelled{};
  return found;
}

}  // namespace tidemark
