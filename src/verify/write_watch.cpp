#include "verify/write_watch.h"

#include "os/wait.h"

namespace tidemark {
namespace {

constexpr Duration kPause = std::chrono::milliseconds{10};

}  // namespace

WriteWatch::WriteWatch(const Config& config, const Survey& survey, SourceProbe& probe,
                       std::stop_token stop)
    : probe_{probe},
      stop_{std::move(stop)},
      reader_{survey.unread_changes({.wakeup = &wakeup_, .stop = stop_})},
      thread_{[this, &config, start = probe.reachable(std::nullopt)](const std::stop_token& ends) {
        read(config, start, ends);
      }} {}

void WriteWatch::read(const Config& config, Lsn start, const std::stop_token& ends) try {
  Batcher batcher{config.batch, Cursor::at(start),
                  [this](std::unique_ptr<Batch> batch, Cursor through) {
                    const std::scoped_lock lock{mutex_};
                    received_ = through.boundary;
                    if (!batch) return;
                    for (const auto& table : batch->tables()) written_.insert(table->name);
                  }};
  {
    const std::scoped_lock lock{mutex_};
    received_ = start;
  }
  while (!ends.stop_requested()) {
    const ChangeReader::Input input = reader_->read(batcher, {}, Clock::now());
    batcher.flush();
    if (input != ChangeReader::Input::More) sleep_unless_stopped(kPause, ends);
  }
} catch (...) {
  const std::scoped_lock lock{mutex_};
  failure_ = std::current_exception();
}

std::set<TableName> WriteWatch::written() {
  const Lsn end = probe_.reachable(std::nullopt);
  while (sleep_unless_stopped(kPause, stop_)) {
    const std::scoped_lock lock{mutex_};
    if (failure_) std::rethrow_exception(failure_);
    if (received_ >= end || !written_.empty()) return written_;
  }
  throw Cancelled{};
}

}  // namespace tidemark
