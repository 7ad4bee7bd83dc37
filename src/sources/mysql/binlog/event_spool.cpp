#include "sources/mysql/binlog/event_spool.h"

#include <fmt/core.h>

#include <utility>

#include "core/units.h"

namespace tidemark::mysql {
namespace {

constexpr std::size_t kMostBytesInMemory = 256 * kKiB;

}  // namespace

void EventSpool::add(std::string_view event, const Limits& limits) {
  (tail_ += little_endian(event.size(), 4)) += event;
  if (tail_.size() < kMostBytesInMemory) return;
  if (!file_) file_ = std::make_unique<RecordFile>(limits.directory);
  if (file_->size() + tail_.size() > limits.most_bytes)
    throw StopError{
        fmt::format("a transaction is larger than spill_limit, {}", size_text(limits.most_bytes)),
        "raise it under [source]"};
  file_->append(tail_);
  tail_.clear();
  if (tail_.capacity() > 4 * kMostBytesInMemory) tail_.shrink_to_fit();
}

void EventSpool::roll_back_to(Mark mark) {
  if (file_ && file_->size() > mark.on_disk) {
    tail_ = file_->read_at(mark.on_disk);
    file_->truncate(mark.on_disk);
  }
  if (mark.in_memory > tail_.size()) throw UnreadableEvent{"a savepoint has been rolled back"};
  tail_.resize(mark.in_memory);
}

void EventSpool::clear() {
  tail_.clear();
  file_.reset();
  unread_ = {};
  has_read_tail_ = false;
}

std::optional<std::string_view> EventSpool::next() {
  if (unread_.empty() && !has_read_tail_) {
    const auto run = file_ ? file_->read_next() : std::nullopt;
    has_read_tail_ = !run;
    unread_ = run.value_or(tail_);
  }
  if (unread_.empty()) return std::nullopt;
  Bytes in{unread_};
  const std::string_view event = in.take(in.number(4));
  unread_ = in.rest();
  return event;
}

}  // namespace tidemark::mysql
