#include "sources/postgres/stream/window_queue.h"

#include <algorithm>

#include "core/units.h"

namespace tidemark::postgres {
namespace {

// The largest size that a WAL page can have, and a multiple of the others.
constexpr std::uint64_t kCutAlignment = 64 * kKiB;
// In parts of `Bounds::window`. By default that is enough for the server to start streaming a large
// transaction, which is how one shows.
constexpr std::uint64_t kFirstWindowParts = 64;

}  // namespace

std::unique_ptr<Window> WindowQueue::take_ahead(Lsn confirmed) {
  if (ahead_.empty() || confirmed < ahead_.front()->span().start) {
    drop_ahead();
    return nullptr;
  }
  std::unique_ptr<Window> window = std::move(ahead_.front());
  ahead_.pop_front();
  return window;
}

std::unique_ptr<Window> WindowQueue::start(WindowSpan backlog, const Bounds& bounds) {
  drop_ahead();
  if (backlog.end <= backlog.start || backlog.size() < smallest_backlog(bounds.window))
    return nullptr;
  workers_ = size_in_vain_ > 0 ? 1 : bounds.workers;
  std::uint64_t size = workers_ > 1 ? bounds.window / kFirstWindowParts : bounds.window;
  if (size_in_vain_ >= bounds.window) {
    // Only a window that reaches the head is sure not to be in vain again.
    if (backlog.size() > bounds.longest_window) return nullptr;
    size = backlog.size();
  }
  if (backlog.size() <= size_in_vain_) return nullptr;
  head_ = backlog.end;
  covered_ = cut_after(backlog.start, size);
  share_ = std::min(bounds.window, head_.offset() - covered_.offset()) / workers_;
  return open_({backlog.start, covered_}, Origin::Slot);
}

// No more are ahead than there are workers, which bounds the server's temporary files.
void WindowQueue::build_ahead(Window& current) {
  if (std::ranges::any_of(ahead_, &Window::is_overdue)) drop_ahead();
  std::size_t building = current.is_being_built() ? 1 : 0;
  for (const auto& window : ahead_) building += window->is_being_built() ? 1U : 0U;
  while (workers_ > 1 && building < workers_ && ahead_.size() < workers_ && covered_ < head_) {
    const WindowSpan span{covered_, cut_after(covered_, share_)};
    std::unique_ptr<Window> window = open_(span, Origin::CopyOfSlot);
    if (!window) {
      stop_building_ahead();
      return;
    }
    ahead_.push_back(std::move(window));
    covered_ = span.end;
    ++building;
  }
}

void WindowQueue::finish(const WindowSpan& span, bool was_in_vain) {
  // No window is longer than one that reached the head.
  const std::uint64_t size = span.end >= head_ ? UINT64_MAX : span.size();
  size_in_vain_ = was_in_vain ? size : 0;
  if (was_in_vain) drop_ahead();
}

void WindowQueue::drop_ahead() {
  ahead_.clear();
  stop_building_ahead();
}

// A remainder that is too short for a window of its own is taken along.
Lsn WindowQueue::cut_after(Lsn start, std::uint64_t size) const {
  const std::uint64_t cut = (((start.offset() + size) / kCutAlignment) + 1) * kCutAlignment;
  return cut + (size / 8) >= head_.offset() ? head_ : Lsn{cut};
}

}  // namespace tidemark::postgres
