#pragma once

#include <stop_token>

#include "core/time.h"
#include "os/descriptor.h"

namespace tidemark {

// Waits for poll(2) `events` on a descriptor. Returns the events that came, or 0 on a timeout.
int wait_for_descriptor(int descriptor, short events, Duration timeout);

// False if a stop was requested before the time had passed.
bool sleep_unless_stopped(Duration duration, const std::stop_token& stop);
// Sleeps, and throws Cancelled if a stop is requested.
void sleep_or_cancel(Duration duration, const std::stop_token& stop);

// Lets any thread cut short another's wait. A notification is kept until a wait takes it.
class Wakeup {
 public:
  Wakeup();

  void notify() const;
  // Also ends when `readable` has input, unless it is negative.
  void wait(Duration timeout, int readable = -1) const;

 private:
  Descriptor descriptor_;
};

}  // namespace tidemark
