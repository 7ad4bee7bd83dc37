#include "os/wait.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <condition_variable>
#include <mutex>
#include <span>

#include "os/file.h"

namespace tidemark {
namespace {

void poll_for(std::span<pollfd> descriptors, Duration timeout) {
  const auto nanoseconds = std::chrono::nanoseconds{std::max(timeout, Duration{})}.count();
  const timespec limit{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  // Callers check their own conditions, so an interrupted wait is just an early one.
  ::ppoll(descriptors.data(), descriptors.size(), &limit, nullptr);
}

}  // namespace

int wait_for_descriptor(int descriptor, short events, Duration timeout) {
  pollfd watched{descriptor, events, 0};
  poll_for({&watched, 1}, timeout);
  return watched.revents;
}

bool sleep_unless_stopped(Duration duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait_for(lock, stop, duration, [] { return false; });
  return !stop.stop_requested();
}

void sleep_or_cancel(Duration duration, const std::stop_token& stop) {
  if (!sleep_unless_stopped(duration, stop)) throw Cancelled{};
}

Wakeup::Wakeup() : descriptor_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)} {
  if (descriptor_.get() < 0) throw FileError{"create", "an eventfd", errno};
}

void Wakeup::notify() const { ::eventfd_write(descriptor_.get(), 1); }

void Wakeup::wait(Duration timeout, int readable) const {
  std::array<pollfd, 2> watched{{{descriptor_.get(), POLLIN, 0}, {readable, POLLIN, 0}}};
  poll_for(watched, timeout);
  eventfd_t notifications = 0;
  if (watched[0].revents != 0) ::eventfd_read(descriptor_.get(), &notifications);
}

}  // namespace tidemark
