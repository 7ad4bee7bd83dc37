// Cuts a backlog into windows, has several built at once, and gives them out in order.
//
// A window holds the transactions whose commit record starts inside its span, whole, wherever they
// began. So windows that meet at a cut hold each transaction once. A cut lies on the boundary of a
// WAL page, where no record starts: the server ends a window by where records end, and starts one
// by where they start, and only there do the two always agree.
//
// A transaction that is larger than a window is decoded in vain by each window that it crosses. So
// the first window is a short one, and a window that was mostly in vain is followed by a longer one
// that is built alone.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

#include "sources/postgres/stream/change_stream.h"

namespace tidemark::postgres {

struct WindowSpan {
  Lsn start;
  Lsn end;

  [[nodiscard]] std::uint64_t size() const { return end.offset() - start.offset(); }
};

// The changes of one span, which the server builds whole before it sends any.
class Window : public ChangeStream {
 public:
  explicit Window(WindowSpan span) : span_{span} {}

  [[nodiscard]] const WindowSpan& span() const { return span_; }
  // Whether a server process is still decoding it. Never waits.
  virtual bool is_being_built() = 0;
  // Whether its snapshot has held back the server's vacuum for too long.
  [[nodiscard]] virtual bool is_overdue() const = 0;

 private:
  WindowSpan span_;
};

class WindowQueue {
 public:
  struct Bounds {
    // The WAL that the windows being built cover together.
    std::uint64_t window = 0;
    // How many are built at once.
    std::size_t workers = 1;
    // The WAL that one window may cover, to reach the end of a large transaction.
    std::uint64_t longest_window = 0;
  };
  // Where the server decodes from. The slot itself can only give what starts at its own position.
  enum class Origin : std::uint8_t { Slot, CopyOfSlot };
  // Null if the server has no room for another copy.
  using Opener = std::function<std::unique_ptr<Window>(const WindowSpan&, Origin)>;

  explicit WindowQueue(Opener open) : open_{std::move(open)} {}

  // The least backlog that is worth reading in windows.
  static std::uint64_t smallest_backlog(std::uint64_t window) { return window / 16; }

  // The window that was built ahead for a slot that now stands at `confirmed`. If there is none,
  // all that were built ahead are dropped.
  std::unique_ptr<Window> take_ahead(Lsn confirmed);
  // The first window of `backlog`. Null if that is too short, or starts with a transaction that no
  // window may hold.
  std::unique_ptr<Window> start(WindowSpan backlog, const Bounds& bounds);
  // Keeps the workers busy while `current` is built and read.
  void build_ahead(Window& current);
  // The window that was given out last has been read. It was in vain if most of it was of
  // transactions that had not ended.
  void finish(const WindowSpan& span, bool was_in_vain);
  [[nodiscard]] bool was_in_vain() const { return size_in_vain_ > 0; }
  void stop_building_ahead() { covered_ = head_; }
  void drop_ahead();

 private:
  [[nodiscard]] Lsn cut_after(Lsn start, std::uint64_t size) const;

  Opener open_;
  std::deque<std::unique_ptr<Window>> ahead_;
  std::size_t workers_ = 1;
  // Where the backlog ended when its first window was opened.
  Lsn head_;
  // Where the next window starts, and how long it is.
  Lsn covered_;
  std::uint64_t share_ = 0;
  // The size of the last window if that was in vain, or else zero.
  std::uint64_t size_in_vain_ = 0;
};

}  // namespace tidemark::postgres
