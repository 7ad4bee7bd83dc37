#include "core/retry_policy.h"

#include <algorithm>

namespace tidemark {

void RetryPolicy::progress() {
  ceiling_.reset();
  held_up_since_.reset();
}

void RetryPolicy::reached(Position position) {
  if (position <= furthest_) return;
  furthest_ = position;
  progress();
}

void RetryPolicy::load_reached(std::size_t chunks) {
  if (chunks <= most_chunks_) return;
  most_chunks_ = chunks;
  progress();
}

void RetryPolicy::table_loaded() {
  most_chunks_ = 0;
  progress();
}

void RetryPolicy::held_up(Instant now) {
  if (!held_up_since_) held_up_since_ = now;
}

Duration RetryPolicy::failed(Instant now) {
  held_up(now);
  ceiling_ = std::min(ceiling_ ? *ceiling_ * 2 : limits_.initial_backoff, limits_.max_backoff);
  const Duration wait{std::uniform_int_distribution<Duration::rep>{0, ceiling_->count()}(random_)};
  if (!limits_.give_up_after) return wait;
  return std::min(wait, std::max(*limits_.give_up_after - without_progress(now), Duration{}));
}

Duration RetryPolicy::without_progress(Instant now) const {
  return now - held_up_since_.value_or(now);
}

bool RetryPolicy::exhausted(Instant now) const {
  return limits_.give_up_after && held_up_since_ && without_progress(now) >= *limits_.give_up_after;
}

}  // namespace tidemark
