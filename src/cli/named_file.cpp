#include "cli/named_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "core/units.h"
#include "os/descriptor.h"
#include "os/file.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kLargestNamedFile = 4 * kMiB;
constexpr Duration kWaitForWriter = 2s;
// Its writer may be fetching secrets.
constexpr Duration kWaitForEnd = 60s;

[[noreturn]] void refuse_named_file(std::string_view action, const std::string& path) {
  if (errno == ENOENT)
    throw UsageError{fmt::format("config file {} does not exist", path), "correct the path"};
  const FileError error{action, path, errno};
  throw UsageError{error.cause(), error.fix()};
}

}  // namespace

std::string read_named_file(const std::string& path) {
  // Opening a FIFO would otherwise wait for a writer for ever.
  const Descriptor file{::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  if (file.get() < 0) refuse_named_file("open", path);
  const Instant began = Clock::now();
  std::string content;
  std::array<char, 16384> block{};
  while (true) {
    // A FIFO that has had no writer yet reads as ended, but does not poll as ready.
    pollfd watched{.fd = file.get(), .events = POLLIN};
    const bool is_ready = ::poll(&watched, 1, 100) > 0;
    const ssize_t count = ::read(file.get(), block.data(), block.size());
    if (count < 0 && errno != EAGAIN && errno != EINTR) refuse_named_file("read", path);
    if (count == 0 && is_ready) return content;
    if (count > 0) content.append(block.data(), static_cast<std::size_t>(count));
    if (content.size() > kLargestNamedFile) {
      throw UsageError{fmt::format("{} is larger than the limit of {} for a config", path,
                                   size_text(kLargestNamedFile)),
                       "correct the path"};
    }
    const Duration limit = count == 0 && content.empty() ? kWaitForWriter : kWaitForEnd;
    if (Clock::now() - began > limit) {
      throw UsageError{fmt::format("{} is a pipe or a device that did not end within {}", path,
                                   duration_text(limit)),
                       "name a regular file, or start the program that writes to it first"};
    }
  }
}

}  // namespace tidemark
