#include "pipeline/reporter.h"

#include <utility>

namespace tidemark {
namespace {

using namespace std::chrono_literals;

// Recording costs two syncs on the thread that reads, so it gets a small share of the time.
constexpr Duration kShortestOfferGap = 250ms;
constexpr Duration kLongestOfferGap = 2s;
constexpr int kOfferGapPerRecordTime = 50;

}  // namespace

Reporter::Reporter(postgres::ReplicationStream& stream, Lsn confirmed, Duration interval,
                   Record record)
    : stream_{stream},
      interval_{interval},
      record_{std::move(record)},
      received_{confirmed},
      confirmed_{confirmed} {}

bool Reporter::report(Lsn confirmable, Instant now) {
  const bool offers = confirmable > confirmed_ && now >= next_offer_;
  if (offers) {
    const Instant before = Clock::now();
    record_(confirmable);
    confirmed_ = confirmable;
    next_offer_ = now + std::clamp((Clock::now() - before) * kOfferGapPerRecordTime,
                                   kShortestOfferGap, kLongestOfferGap);
  } else if (now < next_status_) {
    return false;
  }
  // Only a timed update asks for a reply: asking in answer to a request would never end.
  const bool timed = next_status_ != Instant{};
  stream_.send(
      {.received = std::max(received_, confirmed_), .flushed = confirmed_, .request_reply = timed});
  next_status_ = now + interval_;
  return offers;
}

Instant Reporter::next_due(Lsn confirmable) const {
  return confirmable > confirmed_ ? std::min(next_offer_, next_status_) : next_status_;
}

}  // namespace tidemark
