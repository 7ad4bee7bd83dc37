#include "os/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "core/units.h"
#include "os/descriptor.h"

namespace tidemark {
namespace fs = std::filesystem;
namespace {

constexpr std::uint64_t kLargestWholeFile = 256 * kMiB;

bool means_disk_full(int code) { return code == ENOSPC || code == EDQUOT || code == EFBIG; }

std::string_view fix_for(int code) {
  if (means_disk_full(code)) return "free space or raise the limit on that disk, then start again";
  if (code == EPIPE) return "start again with a reader that stays; unread changes are sent again";
  if (code == EACCES || code == EPERM || code == EROFS) {
    return "give this user access to that path, or choose another";
  }
  return "check that path and its disk, then start again";
}

fs::path parent_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

}  // namespace

FileError::FileError(std::string_view action, const fs::path& path, int code)
    : StopError{fmt::format("cannot {} {}: {}", action, path.string(),
                            std::generic_category().message(code)),
                fix_for(code)},
      code_{code} {}

bool FileError::disk_full() const { return means_disk_full(code_); }

File::File(int descriptor, fs::path path) : descriptor_{descriptor}, path_{std::move(path)} {}

File::File(fs::path path, int flags)
    : descriptor_{::open(path.c_str(), flags | O_CLOEXEC, 0666)}, path_{std::move(path)} {
  if (descriptor_ < 0) throw FileError{"open", path_, errno};
}

File File::scratch(const fs::path& directory) {
  std::string name = directory / "scratch-XXXXXX";
  const int descriptor = ::mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) throw FileError{"create a file in", directory, errno};
  ::unlink(name.c_str());
  return {descriptor, name};
}

File File::create_private(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor < 0) throw FileError{"create", path, errno};
  File file{descriptor, path};
  if (::fchmod(descriptor, 0600) != 0) throw FileError{"set the mode of", path, errno};
  return file;
}

File::File(File&& other) noexcept
    : descriptor_{std::exchange(other.descriptor_, -1)}, path_{std::move(other.path_)} {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::uint64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) throw FileError{"inspect", path_, errno};
  return static_cast<std::uint64_t>(status.st_size);
}

std::size_t File::read_at(std::uint64_t offset, std::span<char> into) const {
  std::size_t filled = 0;
  while (filled < into.size()) {
    const ssize_t count = ::pread(descriptor_, into.data() + filled, into.size() - filled,
                                  static_cast<off_t>(offset + filled));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw FileError{"read", path_, errno};
    if (count > 0) filled += static_cast<std::size_t>(count);
  }
  return filled;
}

void File::write_at(std::uint64_t offset, std::string_view bytes) const {
  std::size_t written = 0;
  while (written < bytes.size()) {
    const ssize_t count = ::pwrite(descriptor_, bytes.data() + written, bytes.size() - written,
                                   static_cast<off_t>(offset + written));
    if (count < 0 && errno != EINTR) throw FileError{"write", path_, errno};
    if (count > 0) written += static_cast<std::size_t>(count);
  }
}

void File::truncate(std::uint64_t size) const {
  if (::ftruncate(descriptor_, static_cast<off_t>(size)) != 0) {
    throw FileError{"truncate", path_, errno};
  }
}

void File::release_cache(std::uint64_t offset, std::uint64_t length) const {
  ::posix_fadvise(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(length),
                  POSIX_FADV_DONTNEED);
}

void File::sync() const {
  if (::fsync(descriptor_) != 0) throw FileError{"sync", path_, errno};
}

bool File::try_lock() const {
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK) throw FileError{"lock", path_, errno};
  return false;
}

File lock_directory(const fs::path& path, std::string_view fix) {
  make_directories(path);
  File directory{path, O_RDONLY | O_DIRECTORY};
  if (!directory.try_lock()) {
    throw DirectoryInUse{fmt::format("another tidemark process is using {}", path.string()), fix};
  }
  return directory;
}

void require_writable_directory(const fs::path& path) {
  fs::path nearest = fs::absolute(path);
  std::error_code ignored;
  while (!fs::exists(nearest, ignored) && nearest.has_relative_path())
    nearest = nearest.parent_path();
  if (!fs::is_directory(nearest, ignored)) throw FileError{"write in", nearest, ENOTDIR};
  if (::access(nearest.c_str(), W_OK | X_OK) != 0) throw FileError{"write in", nearest, errno};
}

std::optional<std::string> read_file(const fs::path& path) {
  // Opening a FIFO would otherwise wait for a writer.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0 && errno == ENOENT) {
    // A dangling link points at something that should be there.
    std::error_code ignored;
    if (!fs::is_symlink(path, ignored)) return std::nullopt;
    throw FileError{"follow the link", path, ENOENT};
  }
  if (descriptor < 0) throw FileError{"open", path, errno};
  const Descriptor owner{descriptor};

  struct stat status{};
  if (::fstat(descriptor, &status) != 0) throw FileError{"inspect", path, errno};
  if (S_ISDIR(status.st_mode)) throw FileError{"read", path, EISDIR};
  if (!S_ISREG(status.st_mode) || std::cmp_greater(status.st_size, kLargestWholeFile)) {
    throw StopError{fmt::format("{} is not a regular file of at most {}", path.string(),
                                size_text(kLargestWholeFile)),
                    "put the right file there, from a backup if need be"};
  }
  std::string content;
  std::array<char, 16384> block{};
  ssize_t count = 0;
  while ((count = ::read(descriptor, block.data(), block.size())) > 0) {
    content.append(block.data(), static_cast<std::size_t>(count));
  }
  if (count < 0) throw FileError{"read", path, errno};
  return content;
}

void replace_file(const fs::path& path, std::string_view content) {
  const File temporary{fs::path{path} += ".tmp", O_WRONLY | O_CREAT | O_TRUNC};
  temporary.write_at(0, content);
  temporary.sync();
  if (::rename(temporary.path().c_str(), path.c_str()) != 0) {
    throw FileError{"replace", path, errno};
  }
  sync_directory(parent_of(path));
}

void remove_file(const fs::path& path) {
  if (::unlink(path.c_str()) == 0) {
    sync_directory(parent_of(path));
  } else if (errno != ENOENT) {
    throw FileError{"remove", path, errno};
  }
}

void make_directories(const fs::path& path) {
  fs::path made;
  for (const fs::path& part : path) {
    made /= part;
    std::error_code ignored;
    if (fs::is_directory(made, ignored)) continue;
    if (::mkdir(made.c_str(), 0777) != 0 && !fs::is_directory(made, ignored)) {
      throw FileError{"create the directory", made, errno};
    }
    sync_directory(parent_of(made));
  }
}

void sync_directory(const fs::path& path) { File{path, O_RDONLY | O_DIRECTORY}.sync(); }

}  // namespace tidemark
