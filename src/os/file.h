#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/error.h"

namespace tidemark {

// A failed call on a local file. The fix is chosen by errno.
class FileError : public StopError {
 public:
  FileError(std::string_view action, const std::filesystem::path& path, int code);
  [[nodiscard]] bool disk_full() const;
  [[nodiscard]] int code() const { return code_; }

 private:
  int code_;
};

// Owns a descriptor. Every method throws FileError.
class File {
 public:
  // `flags` are open(2)'s.
  File(std::filesystem::path path, int flags);
  // A file with no name, which the kernel removes when this object or the process goes.
  static File scratch(const std::filesystem::path& directory);
  // A new file of mode 0600, whatever the umask. Fails if the name is taken.
  static File create_private(const std::filesystem::path& path);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::uint64_t size() const;
  // Fills `into` unless the file ends first. Returns the bytes read.
  [[nodiscard]] std::size_t read_at(std::uint64_t offset, std::span<char> into) const;
  void write_at(std::uint64_t offset, std::string_view bytes) const;
  void truncate(std::uint64_t size) const;
  // Drops from the page cache what is already on disk of a range.
  void release_cache(std::uint64_t offset, std::uint64_t length) const;
  void sync() const;
  // An exclusive lock, held until this object or the process goes. False if another holds it.
  [[nodiscard]] bool try_lock() const;

 private:
  File(int descriptor, std::filesystem::path path);

  int descriptor_;
  std::filesystem::path path_;
};

class DirectoryInUse : public StopError {
 public:
  using StopError::StopError;
};

// Makes the directory if need be, and holds its lock. `fix` is the remedy if another process does.
File lock_directory(const std::filesystem::path& path, std::string_view fix);
// Throws FileError unless the directory is writable, or could be created. Changes nothing.
void require_writable_directory(const std::filesystem::path& path);

// Nothing only if the file does not exist. Any other failure is an error.
std::optional<std::string> read_file(const std::filesystem::path& path);

// These survive a power cut once they return. A crash leaves the old content or the new.
void replace_file(const std::filesystem::path& path, std::string_view content);
void remove_file(const std::filesystem::path& path);
void make_directories(const std::filesystem::path& path);
void sync_directory(const std::filesystem::path& path);

}  // namespace tidemark
