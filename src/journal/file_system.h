// What the journal asks of a disk, so that the simulation can supply one that loses things.
//
// Every call throws FileError, and may come from any thread. Nothing survives a power cut for
// certain until it is synced: a file's bytes with the file, and a name with its directory.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/file.h"

namespace tidemark {

class OpenFile {
 public:
  virtual ~OpenFile() = default;

  [[nodiscard]] virtual std::uint64_t size() = 0;
  // Fills `into` unless the file ends first. Returns the bytes read.
  [[nodiscard]] virtual std::size_t read_at(std::uint64_t offset, std::span<char> into) = 0;
  // A failure may leave some of the bytes written.
  virtual void write_at(std::uint64_t offset, std::string_view bytes) = 0;
  virtual void truncate(std::uint64_t size) = 0;
  virtual void sync() = 0;
};

class FileSystem {
 public:
  // Create makes a file of mode 0600, and fails if the name is taken.
  enum class Access : std::uint8_t { Read, Write, Create };
  struct Space {
    std::uint64_t free = 0;
    std::uint64_t total = 0;
  };

  virtual ~FileSystem() = default;

  // Names, in no order. None if the directory does not exist.
  virtual std::vector<std::string> list(const std::filesystem::path& directory) = 0;
  virtual std::unique_ptr<OpenFile> open(const std::filesystem::path& path, Access access) = 0;
  // A missing file is no error.
  virtual void remove(const std::filesystem::path& path) = 0;
  // Makes the directory and any missing parents, with mode 0700.
  virtual void make_directory(const std::filesystem::path& directory) = 0;
  virtual void sync_directory(const std::filesystem::path& directory) = 0;
  // Leaves a directory that holds anything, or that cannot be removed.
  virtual void remove_empty_directory(const std::filesystem::path& directory) = 0;
  // The space on the disk that holds the directory, or would hold it.
  virtual Space space(const std::filesystem::path& directory) = 0;
};

FileSystem& local_files();

}  // namespace tidemark
