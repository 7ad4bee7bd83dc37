#include "engine/passing_stream.h"

#include <deque>
#include <mutex>

namespace tidemark {
namespace {

class PassingStream final : private Receipts {
 public:
  PassingStream(const Config& config, ChangeReader& reader, const Wakeup& wakeup,
                std::optional<Lsn> until)
      : reader_{reader},
        reader_wakeup_{wakeup},
        until_{until.value_or(Lsn::never())},
        batcher_{config.batch, {}, [this](std::unique_ptr<Batch> batch, Cursor through) {
                   const std::scoped_lock lock{mutex_};
                   if (!batch && !queue_.empty()) {
                     queue_.back().second = through;
                   } else {
                     queue_.emplace_back(std::move(batch), through);
                   }
                   wakeup_.notify();
                 }} {}

  // The source is read on a task of its own, so that it hears from us while the sink is blocked.
  void run(Feed::Setup setup) {
    const std::stop_token stop = setup.session.stop;
    const std::stop_callback wake_on_stop{stop, [this] { wakeup_.notify(); }};
    setup.session.receipts = this;
    Feed feed{std::move(setup)};
    const auto task = threads().start([this](Instant now) { return read(now); }, reader_wakeup_);
    const auto wants_more = [&](const Cursor& cursor) {
      return cursor.boundary < until_ && (!stop.stop_requested() || cursor.is_inside_transaction());
    };
    for (Cursor cursor;
         wants_more(cursor) || (durable_ < sent_ && !cursor.is_inside_transaction());) {
      if (stop.stop_requested() && cursor.is_inside_transaction()) return;
      auto next = cursor.boundary < until_ && !stop.stop_requested() ? take(cursor) : nullptr;
      const bool has_next = next != nullptr;
      if (has_next) feed.deliver({.id = ++sent_, .batch = std::move(next)});
      const Instant now = Clock::now();
      const Instant again = feed.advance(now).value_or(now + std::chrono::seconds{1});
      const bool is_over =
          durable_ == sent_ && (cursor.boundary >= until_ || stop.stop_requested());
      if (!has_next && !is_over) wakeup_.wait(again - now);
    }
  }

 private:
  // Null if there is none yet.
  std::shared_ptr<const Batch> take(Cursor& cursor) {
    const std::scoped_lock lock{mutex_};
    delivered_ = cursor.boundary;
    std::shared_ptr<const Batch> batch;
    for (; !batch && !queue_.empty(); queue_.pop_front()) std::tie(batch, cursor) = queue_.front();
    if (!batch && failure_ && cursor.boundary < until_) std::rethrow_exception(failure_);
    if (batch) reader_wakeup_.notify();
    return batch;
  }

  Runner::Turn read(Instant now) try {
    std::unique_lock lock{mutex_};
    if (failure_) return {now + std::chrono::hours{1}};
    const bool is_idle = queue_.empty();
    const ChangeReader::Conditions conditions{.has_room = queue_.size() < 2 &&
                                                          batcher_.received() < until_};
    const Lsn delivered = delivered_;
    lock.unlock();
    const ChangeReader::Input input = reader_.read(batcher_, conditions, now);
    if (batcher_.received() >= until_) {
      if (conditions.has_room) reader_.require_complete();
      batcher_.flush();
    } else if (is_idle && (input == ChangeReader::Input::Drained || !batcher_.holds_events())) {
      batcher_.offer(now);
    }
    if (delivered > reader_.released() && now >= next_release_) {
      reader_.release(reader_.checkpoint_at(delivered), now);
      next_release_ = now + std::chrono::milliseconds{250};
    }
    Runner::Turn next = reader_.next_turn(input, conditions, now);
    if (is_idle) next.at = std::min(next.at, batcher_.deadline().value_or(next.at));
    return next;
  } catch (...) {
    const std::scoped_lock lock{mutex_};
    failure_ = std::current_exception();
    wakeup_.notify();
    return {now};
  }

  void durable_through(BatchId batch) override { durable_ = batch; }
  void still_working() override {}
  void holding(std::size_t /*bytes*/) override {}
  void retrying(std::string_view /*why*/, const Event* /*refused*/) override {}

  ChangeReader& reader_;
  const Wakeup& reader_wakeup_;
  Lsn until_;
  Wakeup wakeup_;
  BatchId sent_ = 0;
  BatchId durable_ = 0;
  Instant next_release_;

  std::mutex mutex_;
  std::deque<std::pair<std::shared_ptr<const Batch>, Cursor>> queue_;
  Lsn delivered_;
  std::exception_ptr failure_;
  Batcher batcher_;
};

}  // namespace

void run_passing_stream(const Config& config, ChangeReader& reader, const Wakeup& wakeup,
                        Feed::Setup setup, std::optional<Lsn> until) {
  PassingStream stream{config, reader, wakeup, until};
  const std::unique_ptr<Sink, void (*)(Sink*)> closer{&setup.sink,
                                                      [](Sink* sink) { sink->close(); }};
  try {
    stream.run(std::move(setup));
  } catch (const TablesOutdated& reason) {
    throw RetryError{reason.what()};
  }
}

}  // namespace tidemark
