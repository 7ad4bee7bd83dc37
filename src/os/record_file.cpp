#include "os/record_file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>

#include "core/units.h"

namespace tidemark {
namespace {

constexpr std::size_t kBlockSize = 256 * kKiB;

using Length = std::uint32_t;
using LengthBytes = std::array<char, sizeof(Length)>;

}  // namespace

void RecordFile::append(std::string_view record, std::string_view tail) {
  const auto length = std::bit_cast<LengthBytes>(static_cast<Length>(record.size() + tail.size()));
  write_buffer_.append(length.data(), length.size());
  if (record.size() < kBlockSize) {
    write_buffer_ += record;
  } else {
    write_buffer();
    file_.write_at(written_, record);
    written_ += record.size();
  }
  write_buffer_ += tail;
  if (write_buffer_.size() >= kBlockSize) write_buffer();
}

void RecordFile::truncate(std::uint64_t offset) {
  if (offset == size()) return;
  if (offset < written_) {
    file_.truncate(offset);
    written_ = offset;
  }
  write_buffer_.resize(offset - written_);
}

void RecordFile::rest() {
  write_buffer();
  write_buffer_.shrink_to_fit();
}

std::string RecordFile::read_at(std::uint64_t offset) {
  write_buffer();
  LengthBytes length{};
  read_exactly(offset, length);
  std::string record(std::bit_cast<Length>(length), '\0');
  read_exactly(offset + length.size(), record);
  return record;
}

void RecordFile::seek(std::uint64_t offset) {
  read_buffer_.clear();
  taken_ = 0;
  read_offset_ = offset;
}

std::optional<std::string_view> RecordFile::read_next() {
  write_buffer();
  if (taken_ == read_buffer_.size() && read_offset_ == written_) return std::nullopt;
  LengthBytes length{};
  std::ranges::copy(take(length.size()), length.begin());
  return take(std::bit_cast<Length>(length));
}

void RecordFile::write_buffer() {
  if (write_buffer_.empty()) return;
  file_.write_at(written_, write_buffer_);
  written_ += write_buffer_.size();
  write_buffer_.clear();
}

void RecordFile::read_exactly(std::uint64_t offset, std::span<char> into) const {
  if (file_.read_at(offset, into) != into.size()) throw FileError{"read back", file_.path(), EIO};
}

std::string_view RecordFile::take(std::size_t size) {
  if (const std::size_t kept = read_buffer_.size() - taken_; kept < size) {
    const std::size_t more = std::max<std::uint64_t>(
        size - kept, std::min<std::uint64_t>(kBlockSize, written_ - read_offset_));
    read_buffer_.erase(0, taken_);
    taken_ = 0;
    read_buffer_.resize(kept + more);
    read_exactly(read_offset_, std::span{read_buffer_}.subspan(kept));
    read_offset_ += more;
  }
  taken_ += size;
  return std::string_view{read_buffer_}.substr(taken_ - size, size);
}

}  // namespace tidemark
