#include "sources/postgres/stream/spill.h"

#include <array>
#include <bit>
#include <cstring>

namespace tidemark::postgres {
namespace {

// Messages start with a letter.
constexpr char kMarkerTag = '\0';

using LsnBytes = std::array<char, sizeof(Lsn)>;

// Ids wrap around, and those in use at once span less than half the circle.
bool follows_or_equals(Xid xid, Xid other) { return static_cast<std::int32_t>(xid - other) >= 0; }

}  // namespace

Spill::Spill(const std::filesystem::path& directory, Xid top_xid, Lsn first_lsn)
    : records_{directory}, top_xid_{top_xid}, first_lsn_{first_lsn}, last_run_{.xid = top_xid} {}

void Spill::append(Xid subxid, Message message) {
  if (subxid != last_run_.xid) {
    std::string marker(1 + sizeof(Run), kMarkerTag);
    std::memcpy(&marker[1], &last_run_, sizeof(Run));
    last_run_ = {size(), subxid};
    records_.append(marker);
  }
  const auto lsn = std::bit_cast<LsnBytes>(message.lsn);
  records_.append(message.bytes, {lsn.data(), lsn.size()});
}

void Spill::roll_back(Xid subxid) {
  std::uint64_t keep = size();
  while (last_run_.xid != top_xid_ && follows_or_equals(static_cast<Xid>(last_run_.xid), subxid)) {
    keep = last_run_.start;
    last_run_ = run_before(last_run_);
  }
  records_.truncate(keep);
}

std::vector<Xid> Spill::take_subxids(std::size_t count) {
  std::vector<Xid> subxids;
  // Only the first run has no marker, and it belongs to the top transaction.
  for (; (last_run_.start > 0 || last_run_.xid != top_xid_) && subxids.size() < count;
       last_run_ = run_before(last_run_)) {
    if (last_run_.xid != top_xid_) subxids.push_back(static_cast<Xid>(last_run_.xid));
  }
  return subxids;
}

std::optional<Spill::Message> Spill::read_next() {
  auto record = records_.read_next();
  while (record && record->starts_with(kMarkerTag)) record = records_.read_next();
  if (!record) return std::nullopt;
  LsnBytes lsn{};
  const std::size_t size = record->size() - lsn.size();
  record->copy(lsn.data(), lsn.size(), size);
  return Message{record->substr(0, size), std::bit_cast<Lsn>(lsn)};
}

Spill::Run Spill::run_before(const Run& run) {
  const std::string marker = records_.read_at(run.start);
  ensure(marker.size() == 1 + sizeof(Run), "a run starts with its marker");
  Run previous;
  std::memcpy(&previous, &marker[1], sizeof(Run));
  return previous;
}

}  // namespace tidemark::postgres
