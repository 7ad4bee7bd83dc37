#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "os/file.h"

namespace tidemark {

// A sequence of byte strings too long for memory, in a scratch file that is never synced. Offsets
// are what size() gave between two appends. Throws FileError.
class RecordFile {
 public:
  explicit RecordFile(const std::filesystem::path& directory) : file_{File::scratch(directory)} {}

  // The two parts make one record.
  void append(std::string_view record, std::string_view tail = {});
  [[nodiscard]] std::uint64_t size() const { return written_ + write_buffer_.size(); }
  void truncate(std::uint64_t offset);
  // Writes what is buffered and frees the buffer.
  void rest();

  std::string read_at(std::uint64_t offset);
  // Reading in order starts at the beginning unless this is called.
  void seek(std::uint64_t offset);
  // The next record, valid until the next call. Nothing at the end.
  std::optional<std::string_view> read_next();

 private:
  void write_buffer();
  void read_exactly(std::uint64_t offset, std::span<char> into) const;
  std::string_view take(std::size_t size);

  File file_;
  std::uint64_t written_ = 0;
  std::string write_buffer_;

  std::string read_buffer_;
  std::size_t taken_ = 0;
  std::uint64_t read_offset_ = 0;
};

}  // namespace tidemark
