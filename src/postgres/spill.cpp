#include "postgres/spill.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "core/units.h"

namespace tidemark::postgres {
namespace {

constexpr std::size_t kBlockSize = 256 * kKiB;

// A record is a length and that many bytes. No message is empty, so zero can mark a run.
using Length = std::uint32_t;
constexpr Length kRunMarker = 0;

template <typename T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Ids wrap around, and those in use at once span less than half the circle.
bool follows_or_equals(Xid xid, Xid other) { return static_cast<std::int32_t>(xid - other) >= 0; }

}  // namespace

Spill::Spill(const std::filesystem::path& directory, Xid top_xid)
    : file_{File::scratch(directory)}, top_xid_{top_xid}, last_run_{.xid = top_xid} {}

void Spill::append(Xid subxid, std::string_view message) {
  if (subxid != last_run_.xid) {
    const Run run{size(), subxid};
    (buffer_ += bytes_of(kRunMarker)) += bytes_of(last_run_);
    last_run_ = run;
  }
  buffer_ += bytes_of(static_cast<Length>(message.size()));
  if (message.size() < kBlockSize) {
    buffer_ += message;
    if (buffer_.size() >= kBlockSize) write_buffer();
  } else {
    write_buffer();
    file_.write_at(written_, message);
    written_ += message.size();
  }
}

void Spill::rest() {
  write_buffer();
  buffer_.shrink_to_fit();
}

void Spill::roll_back(Xid subxid) {
  write_buffer();
  const std::uint64_t before = written_;
  while (last_run_.xid != top_xid_ && follows_or_equals(static_cast<Xid>(last_run_.xid), subxid)) {
    written_ = last_run_.start;
    last_run_ = run_before(last_run_);
  }
  if (written_ < before) file_.truncate(written_);
}

std::vector<Xid> Spill::take_subxids(std::size_t count) {
  write_buffer();
  std::vector<Xid> subxids;
  // Only the first run has no marker, and it belongs to the top transaction.
  for (; (last_run_.start > 0 || last_run_.xid != top_xid_) && subxids.size() < count;
       last_run_ = run_before(last_run_)) {
    if (last_run_.xid != top_xid_) subxids.push_back(static_cast<Xid>(last_run_.xid));
  }
  return subxids;
}

std::optional<std::string_view> Spill::read_next() {
  write_buffer();
  while (read_at_ < read_buffer_.size() || read_from_file_ < written_) {
    Length length = 0;
    std::memcpy(&length, read(sizeof length).data(), sizeof length);
    if (length != kRunMarker) return read(length);
    read(sizeof(Run));
  }
  return std::nullopt;
}

void Spill::write_buffer() {
  if (buffer_.empty()) return;
  file_.write_at(written_, buffer_);
  written_ += buffer_.size();
  buffer_.clear();
}

Spill::Run Spill::run_before(const Run& run) const {
  Run previous;
  const std::span bytes{reinterpret_cast<char*>(&previous), sizeof previous};
  if (file_.read_at(run.start + sizeof kRunMarker, bytes) != bytes.size()) {
    throw FileError{"read back", file_.path(), EIO};
  }
  return previous;
}

std::string_view Spill::read(std::size_t size) {
  if (const std::size_t kept = read_buffer_.size() - read_at_; kept < size) {
    const std::size_t wanted =
        std::min<std::uint64_t>(std::max(size - kept, kBlockSize), written_ - read_from_file_);
    read_buffer_.erase(0, read_at_);
    read_at_ = 0;
    read_buffer_.resize(kept + wanted);
    const std::size_t got = file_.read_at(read_from_file_, std::span{read_buffer_}.subspan(kept));
    if (got < wanted || kept + got < size) throw FileError{"read back", file_.path(), EIO};
    read_from_file_ += got;
  }
  read_at_ += size;
  return std::string_view{read_buffer_}.substr(read_at_ - size, size);
}

}  // namespace tidemark::postgres
