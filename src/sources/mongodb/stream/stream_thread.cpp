#include "sources/mongodb/stream/stream_thread.h"

#include "sources/mongodb/client/replica_set.h"
#include "sources/mongodb/stream/update_lookups.h"

namespace tidemark::mongodb {

StreamThread::StreamThread(Setup setup, const Wakeup& wakeup, const std::stop_token& stop)
    : wakeup_{wakeup},
      pass_on_stop_{stop, [this] { cancel_.request_stop(); }},
      thread_{[this, taken = std::move(setup)]() mutable { read_ahead(std::move(taken)); }} {}

void StreamThread::read_ahead(Setup setup) try {
  Connection connection{setup.endpoint, cancel_.get_token()};
  Connection for_stream{setup.endpoint, cancel_.get_token()};
  for (Connection* const one : {&connection, &for_stream}) {
    if (Hello::of(*one).process != setup.process)
      throw RetryError{"the source has another primary"};
  }
  ChangeStream stream{for_stream, std::move(setup.stream)};
  UpdateLookups lookups{connection, setup.is_followed};
  for (Instant next_witness;;) {
    Changes changes = stream.next();
    if (changes.complete_through > posted_through_ && Clock::now() >= next_witness) {
      changes.witness = witness_at(connection, changes.complete_through);
      next_witness = Clock::now() + std::chrono::milliseconds{250};
    }
    lookups.complete(std::move(changes), [this](Changes run) { post(std::move(run)); });
  }
} catch (...) {
  const std::scoped_lock lock{mutex_};
  failure_ = std::current_exception();
  wakeup_.notify();
}

void StreamThread::post(Changes changes) {
  if (changes.list.empty() && changes.complete_through <= posted_through_) return;
  posted_through_ = std::max(posted_through_, changes.complete_through);
  std::unique_lock lock{mutex_};
  if (!has_room_.wait(lock, cancel_.get_token(), [this] { return !ready_; })) throw Cancelled{};
  ready_ = std::move(changes);
  wakeup_.notify();
}

std::optional<Changes> StreamThread::next() {
  const std::scoped_lock lock{mutex_};
  if (!ready_ && failure_) std::rethrow_exception(failure_);
  has_room_.notify_one();
  return std::exchange(ready_, std::nullopt);
}

}  // namespace tidemark::mongodb
