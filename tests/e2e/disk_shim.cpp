// Stands between the binary and the C library, so that tests can see what a power cut would keep.
// It works in the directory that DISK_SHIM names:
//
//   trace   gets a line for each finished fsync (path and size) and rename
//   stall   while this exists, syncing a .jsonl file waits
//   fail    while this exists, syncing a .jsonl file fails
//   fail-once  likewise, and the failure removes it
//   full    while this links to a directory, writing to a file under it fails for lack of space
//   refused gets a byte for each write that failed so

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

namespace {

namespace fs = std::filesystem;

fs::path control(const char* name) {
  const char* const directory = std::getenv("DISK_SHIM");
  return fs::path{directory != nullptr ? directory : "/nonexistent"} / name;
}

void trace(const std::string& line) {
  std::ofstream{control("trace"), std::ios::app} << line + '\n';
}

bool is_on_full_disk(int descriptor) {
  std::error_code absent;
  const fs::path full = fs::read_symlink(control("full"), absent);
  if (absent) return false;
  const fs::path path = fs::read_symlink("/proc/self/fd/" + std::to_string(descriptor));
  return path.string().starts_with(full.string() + '/');
}

template <typename Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's are reserved

extern "C" int fsync(int descriptor) {
  const fs::path link = "/proc/self/fd/" + std::to_string(descriptor);
  const fs::path path = fs::read_symlink(link);
  const auto size = fs::is_regular_file(link) ? fs::file_size(link) : 0;
  if (path.extension() == ".jsonl" && size > 0) {
    while (fs::exists(control("stall"))) usleep(2000);
    if (fs::exists(control("fail")) || fs::remove(control("fail-once"))) {
      errno = EIO;
      return -1;
    }
  }
  const int result = real<int(int)>("fsync")(descriptor);
  trace("fsync " + path.string() + ' ' + std::to_string(size));
  return result;
}

extern "C" ssize_t pwrite(int descriptor, const void* bytes, size_t size, off_t offset) {
  if (is_on_full_disk(descriptor)) {
    std::ofstream{control("refused"), std::ios::app} << '.';
    errno = ENOSPC;
    return -1;
  }
  return real<ssize_t(int, const void*, size_t, off_t)>("pwrite")(descriptor, bytes, size, offset);
}

extern "C" int rename(const char* from, const char* to) noexcept {
  const int result = real<int(const char*, const char*)>("rename")(from, to);
  trace(std::string{"rename "} + to + " 0");
  return result;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
