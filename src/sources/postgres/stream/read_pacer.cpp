#include "sources/postgres/stream/read_pacer.h"

#include <algorithm>
#include <utility>

namespace tidemark::postgres {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::microseconds kShortestPause = 200us;
constexpr std::chrono::microseconds kLongestPause = 20ms;
// Dense means at least this many messages, at no more than this spacing.
constexpr std::size_t kFewestMessages = 64;
constexpr std::chrono::microseconds kWidestSpacing = 40us;

}  // namespace

void ReadPacer::on_message(Timestamp sent) {
  const Timestamp pause_end = period_start_ + pause_;
  if (last_sent_ < pause_end && sent >= pause_end) server_stalled_ = sent - last_sent_ > pause_ / 2;
  if (sent < period_start_) period_start_ = sent;  // The server's clock was set back.
  last_sent_ = sent;
  ++messages_;
}

std::optional<Duration> ReadPacer::on_drained() {
  const Micros span = last_sent_ - period_start_;
  if (span < pause_ || messages_ < kFewestMessages) return std::nullopt;

  const bool dense = span / static_cast<Micros::rep>(messages_) <= kWidestSpacing;
  if (std::exchange(paused_, dense)) {
    pause_ =
        std::clamp(server_stalled_ ? pause_ / 2 : pause_ * 3 / 2, kShortestPause, kLongestPause);
  }
  period_start_ = last_sent_;
  messages_ = 0;
  server_stalled_ = false;
  return dense ? std::optional<Duration>{pause_} : std::nullopt;
}

}  // namespace tidemark::postgres
