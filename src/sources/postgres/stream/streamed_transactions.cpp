#include "sources/postgres/stream/streamed_transactions.h"

#include <fmt/core.h>

#include <utility>

#include "core/units.h"

namespace tidemark::postgres {
namespace {

constexpr std::size_t kSubxidsPerLookup = 10'000;

[[noreturn]] void reread(Xid xid, std::string_view why) {
  throw RereadWithoutStreaming{fmt::format("large transaction {} {}", xid, why)};
}

}  // namespace

void StreamedTransactions::start_block(const pgoutput::StreamStart& start, Lsn lsn) {
  if (start.first_segment &&
      !open_.try_emplace(start.xid, options_.directory, start.xid, lsn).second) {
    reread(start.xid, "was started twice");
  }
  block_ = &find(start.xid);
  block_xid_ = start.xid;
  other_spills_size_ = size() - block_->size();
}

void StreamedTransactions::take(Spill::Message message) {
  using Kind = pgoutput::StreamedHeader::Kind;
  const auto header = pgoutput::peek_streamed(message.bytes);
  try {
    switch (header.kind) {
      case Kind::Change: keep(header.xid, message); break;
      case Kind::Origin: keep(block_xid_, message); break;
      case Kind::LogicalMessage: reread(block_xid_, "holds a logical message");
      case Kind::Stop: std::exchange(block_, nullptr)->rest(); break;
    }
  } catch (const FileError& error) {
    if (!error.disk_full()) throw;
    reread(block_xid_, fmt::format("filled the disk of {}", options_.directory.string()));
  }
}

void StreamedTransactions::keep(Xid subxid, Spill::Message message) {
  if (other_spills_size_ + block_->size() + message.bytes.size() > options_.limit) {
    reread(block_xid_, fmt::format("does not fit in spill_limit ({})", size_text(options_.limit)));
  }
  block_->append(subxid, message);
}

void StreamedTransactions::abort(const pgoutput::StreamAbort& abort) {
  // The server may abort a transaction of which it sent nothing.
  const auto found = open_.find(abort.xid);
  if (found == open_.end()) return;
  if (abort.subxid == abort.xid) {
    open_.erase(found);
  } else {
    found->second.roll_back(abort.subxid);
  }
}

Spill StreamedTransactions::commit(Xid xid) {
  Spill spill = std::move(find(xid));
  open_.erase(xid);
  while (true) {
    const std::vector<Xid> subxids = spill.take_subxids(kSubxidsPerLookup);
    if (subxids.empty()) return spill;
    if (lookups_.any_rolled_back(subxids)) reread(xid, "has a rollback that was not announced");
  }
}

Spill& StreamedTransactions::find(Xid xid) {
  const auto found = open_.find(xid);
  if (found == open_.end()) reread(xid, "arrived without its start");
  return found->second;
}

std::uint64_t StreamedTransactions::size() const {
  std::uint64_t total = 0;
  for (const auto& [xid, spill] : open_) total += spill.size();
  return total;
}

}  // namespace tidemark::postgres
