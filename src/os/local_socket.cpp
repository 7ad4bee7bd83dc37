#include "os/local_socket.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "os/file.h"

namespace tidemark {
namespace {

Descriptor new_local_socket(const std::filesystem::path& path) {
  Descriptor socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  if (socket.get() < 0) throw FileError{"make a socket for", path, errno};
  return socket;
}

// Calls bind or connect with the path's address. Returns errno, or zero on success.
int at_address(const Descriptor& socket, const std::filesystem::path& path,
               int (*call)(int, const sockaddr*, socklen_t)) {
  const SocketPath name{path};
  sockaddr_un address{.sun_family = AF_UNIX};
  name.text().copy(address.sun_path, sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0
             ? 0
             : errno;
}

}  // namespace

SocketPath::SocketPath(const std::filesystem::path& path)
    : directory_{::open(path.parent_path().c_str(), O_PATH | O_CLOEXEC)},
      text_{directory_.get() < 0
                ? path.string()
                : fmt::format("/proc/self/fd/{}/{}", directory_.get(), path.filename().string())} {}

Descriptor listen_at(const std::filesystem::path& path) {
  Descriptor socket = new_local_socket(path);
  ::unlink(path.c_str());
  ::fchmod(socket.get(), S_IRUSR | S_IWUSR);
  if (const int error = at_address(socket, path, ::bind); error != 0)
    throw FileError{"listen at", path, error};
  if (::listen(socket.get(), SOMAXCONN) != 0) throw FileError{"listen at", path, errno};
  return socket;
}

bool is_listening(const std::filesystem::path& path) {
  const int error = at_address(new_local_socket(path), path, ::connect);
  if (error == EACCES) throw FileError{"connect to", path, error};
  return error == 0;
}

}  // namespace tidemark
