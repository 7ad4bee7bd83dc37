#include "sinks/stdout/stdout_sink.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <deque>

#include "os/file.h"
#include "os/wait.h"
#include "sinks/group_sync.h"
#include "sinks/output_closed.h"
#include "sinks/records/record_lines.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

[[noreturn]] void fail(std::string_view action, int code) {
  const FileError error{action, "stdout", code};
  if (code == EPIPE || code == EBADF) throw OutputClosed{error.cause(), error.fix()};
  throw FileError{error};
}

// A write this small to a pipe with room neither blocks nor tears, even if we are killed.
std::string_view atomic_piece(std::string_view lines) {
  const std::string_view piece = lines.substr(0, PIPE_BUF);
  const auto last_line_end = piece.rfind('\n');
  return last_line_end == std::string_view::npos ? piece : piece.substr(0, last_line_end + 1);
}

class StdoutSink final : public Sink {
 public:
  explicit StdoutSink(const Setting& section) : lines_{section} {}

  [[nodiscard]] std::string destination() const override { return "stdout:"; }
  [[nodiscard]] SinkCapabilities capabilities() const override {
    return lines_.maker().capabilities();
  }

  SinkStatus open(const SinkContext& context) override {
    lines_.maker().open(context);
    struct stat status{};
    if (::fstat(STDOUT_FILENO, &status) != 0) fail("inspect", errno);
    is_file_ = S_ISREG(status.st_mode);
    is_pipe_ = S_ISFIFO(status.st_mode);
    return {.incarnation = "stdout"};
  }

  void start(const SinkSession& session) override {
    session_ = session;
    lines_.maker().start(session);
  }

  void write(Delivery delivery) override {
    lines_.maker().expect(delivery.events);
    for (const Event& event : delivery.events) {
      lines_.append(event);
      if (lines_.is_worth_writing()) write_buffer();
    }
    write_buffer();
    if (is_pipe_) {
      in_pipe_.push_back({delivery.id, written_});
      poll_interval_ = 1ms;
    } else {
      group_sync_.written(delivery);
    }
  }

  std::optional<Instant> advance() override {
    const std::optional<Instant> next_heartbeat = lines_.heartbeat();
    if (buffer_.size() > 0) write_buffer();
    if (is_pipe_) return earlier(follow_reader(), next_heartbeat);
    const auto sync = [this] {
      if (is_file_ && ::fsync(STDOUT_FILENO) != 0) fail("sync", errno);
    };
    return earlier(group_sync_.advance(*session_.receipts, sync), next_heartbeat);
  }

  void close() noexcept override {
    buffer_.clear();
    in_pipe_.clear();
    group_sync_ = {};
  }

 private:
  struct Unread {
    BatchId batch;
    std::uint64_t ends_at;
  };

  void write_buffer() {
    while (!rest_of_line_.empty()) rest_of_line_.erase(0, write_some(rest_of_line_));
    std::string_view lines = buffer_.view();
    try {
      while (!lines.empty()) lines.remove_prefix(write_some(lines));
    } catch (...) {
      const std::size_t done = buffer_.size() - lines.size();
      if (done > 0 && buffer_.view()[done - 1] != '\n') {
        rest_of_line_ = lines.substr(0, lines.find('\n') + 1);
      }
      throw;
    }
    buffer_.clear();
  }

  std::size_t write_some(std::string_view lines) {
    if (!is_file_) {
      while (wait_for_descriptor(STDOUT_FILENO, POLLOUT, 100ms) == 0) {
        if (session_.stop.stop_requested()) throw Cancelled{};
        if (is_pipe_) follow_reader();
      }
      lines = atomic_piece(lines);
    }
    const ssize_t count = ::write(STDOUT_FILENO, lines.data(), lines.size());
    if (count < 0 && errno != EINTR && errno != EAGAIN) fail("write to", errno);
    const auto taken = static_cast<std::size_t>(std::max<ssize_t>(count, 0));
    written_ += taken;
    return taken;
  }

  // What still sits in the pipe dies with its reader.
  std::optional<Instant> follow_reader() {
    if (in_pipe_.empty()) return std::nullopt;
    const bool closed = (wait_for_descriptor(STDOUT_FILENO, 0, {}) & POLLERR) != 0;
    int unread = 0;
    if (::ioctl(STDOUT_FILENO, FIONREAD, &unread) != 0) fail("inspect", errno);
    for (; !in_pipe_.empty() && in_pipe_.front().ends_at + unread <= written_;
         in_pipe_.pop_front()) {
      session_.receipts->durable_through(in_pipe_.front().batch);
    }
    if (in_pipe_.empty()) return std::nullopt;
    if (closed) fail("write to", EPIPE);
    poll_interval_ = std::min<Duration>(poll_interval_ * 2, 100ms);
    return Clock::now() + poll_interval_;
  }

  RecordLines lines_;
  SinkSession session_;
  bool is_file_ = false;
  bool is_pipe_ = false;
  Buffer& buffer_ = lines_.buffer();
  // A line cut short by a reconnect or a full disk is finished first, so that the reader never sees
  // half of one.
  std::string rest_of_line_;
  std::uint64_t written_ = 0;
  std::deque<Unread> in_pipe_;
  Duration poll_interval_{};
  GroupSync group_sync_;
};

}  // namespace

std::unique_ptr<Sink> make_stdout_sink(const Setting& url, const Setting& section) {
  if (url.string() != "stdout:") url.reject("has text after the colon", "write stdout:");
  return std::make_unique<StdoutSink>(section);
}

}  // namespace tidemark
