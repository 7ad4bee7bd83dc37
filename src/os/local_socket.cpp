#include "os/local_socket.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include "core/units.h"
#include "os/file.h"
#include "os/wait.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

class Descriptor {
 public:
  explicit Descriptor(int number) : number_{number} {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  [[nodiscard]] int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

int new_local_socket() {
  const int socket = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (socket < 0)
    throw StopError{"cannot make a socket: " + std::generic_category().message(errno),
                    "raise the limit on open files"};
  return socket;
}

// An address holds only 108 bytes, so the directory goes by a descriptor. Gives errno, or zero.
int at_address(int socket, const std::filesystem::path& path,
               int (*call)(int, const sockaddr*, socklen_t)) {
  const Descriptor directory{::open(path.parent_path().c_str(), O_PATH | O_CLOEXEC)};
  if (directory.get() < 0) return errno;
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}/{}", directory.get(), path.filename().string())
      .copy(address.sun_path, sizeof address.sun_path - 1);
  return call(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ? 0 : errno;
}

void send_line(int socket, const std::string& line) {
  const timeval limit{.tv_sec = 2};
  ::setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  ::send(socket, (line + '\n').data(), line.size() + 1, MSG_NOSIGNAL);
}

std::optional<std::string> receive_line(int socket, Duration timeout) {
  const Instant deadline = Clock::now() + timeout;
  std::string line;
  std::array<char, 4096> block{};
  while (!line.ends_with('\n')) {
    if (line.size() > kMiB || Clock::now() >= deadline) return std::nullopt;
    if (wait_for_descriptor(socket, POLLIN, deadline - Clock::now()) == 0) continue;
    const ssize_t count = ::recv(socket, block.data(), block.size(), 0);
    if (count <= 0) return std::nullopt;
    line.append(block.data(), count);
  }
  return line;
}

int listen_at(const std::filesystem::path& path) {
  Descriptor socket{new_local_socket()};
  ::unlink(path.c_str());
  ::fchmod(socket.get(), S_IRUSR | S_IWUSR);
  if (const int error = at_address(socket.get(), path, ::bind); error != 0)
    throw FileError{"listen at", path, error};
  if (::listen(socket.get(), SOMAXCONN) != 0) throw FileError{"listen at", path, errno};
  return socket.release();
}

}  // namespace

LocalListener::LocalListener(std::filesystem::path path)
    : path_{std::move(path)}, descriptor_{listen_at(path_)} {}

LocalListener::~LocalListener() {
  ::unlink(path_.c_str());
  ::close(descriptor_);
}

void LocalListener::serve(const std::function<std::string(const std::string&)>& answer,
                          const std::stop_token& stop) const {
  const Wakeup wakeup;
  const std::stop_callback wake_on_stop{stop, [&] { wakeup.notify(); }};
  for (; !stop.stop_requested(); wakeup.wait(1h, descriptor_)) {
    if (wait_for_descriptor(descriptor_, POLLIN, {}) == 0) continue;
    const Descriptor client{::accept4(descriptor_, nullptr, nullptr, SOCK_CLOEXEC)};
    if (client.get() < 0) continue;
    if (const auto line = receive_line(client.get(), 2s)) send_line(client.get(), answer(*line));
  }
}

std::optional<std::string> ask_local_socket(const std::filesystem::path& path,
                                            const std::string& line) {
  const Descriptor socket{new_local_socket()};
  const int error = at_address(socket.get(), path, ::connect);
  if (error == EACCES) throw FileError{"connect to", path, error};
  if (error != 0) return std::nullopt;
  send_line(socket.get(), line);
  return receive_line(socket.get(), 60s);
}

}  // namespace tidemark
