#include "sources/mysql/binlog/dump_thread.h"

#include <utility>

#include "core/units.h"
#include "sources/mysql/client/bytes.h"

namespace tidemark::mysql {
namespace {

constexpr std::size_t kMostBytesAhead = 512 * kKiB;

}  // namespace

DumpThread::DumpThread(const SourceConfig& source, const Server& server, const GtidSet& from,
                       const Wakeup& wakeup, const std::stop_token& stop)
    : wakeup_{wakeup},
      pass_on_stop_{stop, [this] { cancel_.request_stop(); }},
      dump_{source, server, from, Dump::End::Never, cancel_.get_token()},
      thread_{[this] { read_ahead(); }} {}

void DumpThread::read_ahead() try {
  while (const auto event = dump_.next()) {
    std::unique_lock lock{mutex_};
    const auto has_room = [this] { return arrived_.size() < kMostBytesAhead; };
    if (!has_room() && !has_room_.wait(lock, cancel_.get_token(), has_room)) throw Cancelled{};
    (arrived_ += little_endian(event->size(), 4)) += *event;
    if (std::exchange(is_awaited_, false)) wakeup_.notify();
  }
  throw RetryError{"the source ended the binlog stream"};
} catch (...) {
  const std::scoped_lock lock{mutex_};
  failure_ = std::current_exception();
  wakeup_.notify();
}

std::optional<std::string_view> DumpThread::next() {
  if (unread_.empty()) {
    taken_.clear();
    if (taken_.capacity() > 4 * kMostBytesAhead) taken_.shrink_to_fit();
    const std::scoped_lock lock{mutex_};
    if (arrived_.empty() && failure_) std::rethrow_exception(failure_);
    is_awaited_ = arrived_.empty();
    if (is_awaited_) return std::nullopt;
    taken_.swap(arrived_);
    unread_ = taken_;
    has_room_.notify_one();
  }
  Bytes in{unread_};
  const std::string_view event = in.take(in.number(4));
  unread_ = in.rest();
  return event;
}

}  // namespace tidemark::mysql
