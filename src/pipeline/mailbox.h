#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <stop_token>
#include <vector>

#include "core/ledger.h"
#include "os/wait.h"

namespace tidemark {

// What other threads have to tell the one that owns the ledger: receipts, freed memory, failures.
class Mailbox {
 public:
  explicit Mailbox(std::size_t memory_budget) : budget_{memory_budget} {}

  void post(const Receipt& receipt);
  // The first failure is kept.
  void fail(std::exception_ptr error);
  void rethrow_failure();
  std::vector<Receipt> take();

  // The budget may be overdrawn by a batch for each thread that fills them.
  void spend(std::size_t bytes) { spent_ += bytes; }
  void refund(std::size_t bytes);
  [[nodiscard]] bool has_room() const { return spent_.load(std::memory_order_relaxed) < budget_; }
  // Throws Cancelled.
  void wait_for_room(const std::stop_token& stop);
  // False if there is still none after `patience`.
  bool wait_for_room(const std::stop_token& stop, Duration patience);

  // Notified by a receipt, a failure, and a refund while the budget is spent.
  [[nodiscard]] const Wakeup& wakeup() const { return wakeup_; }

 private:
  std::size_t budget_;
  std::atomic<std::size_t> spent_ = 0;
  std::mutex mutex_;
  std::condition_variable_any room_;
  std::vector<Receipt> receipts_;
  std::exception_ptr failure_;
  Wakeup wakeup_;
};

}  // namespace tidemark
