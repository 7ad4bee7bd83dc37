// Large transactions that the server sends while they are still in progress.
//
// Taking them early spares the server a spill to its own disk, but what arrives may yet be rolled
// back, and Stream Abort cannot be trusted to say so:
//
// - A logical message carries the top transaction's id, even when its savepoint is rolled back.
// - A subtransaction that the server had spilled to its own disk can be streamed in full and then
//   rolled back with no Stream Abort at all (seen on 14 and 15, after a reconnect).
//
// So every surviving subtransaction is checked against the commit log before anything is released.
// Whenever the outcome is in doubt, or our disk limit is reached, the answer is the same: read
// again with streaming off, which lets the server sort it out.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <stdexcept>

#include "sources/postgres/stream/pgoutput.h"
#include "sources/postgres/stream/source_lookups.h"
#include "sources/postgres/stream/spill.h"

namespace tidemark::postgres {

// Nothing of the transaction has been released. Holds the reason.
class RereadWithoutStreaming : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct SpillOptions {
  std::filesystem::path directory;
  // For all open transactions together.
  std::uint64_t limit = 0;
};

class StreamedTransactions {
 public:
  StreamedTransactions(SpillOptions options, SourceLookups& lookups)
      : options_{std::move(options)}, lookups_{lookups} {}

  void start_block(const pgoutput::StreamStart& start, Lsn lsn);
  [[nodiscard]] bool in_block() const { return block_ != nullptr; }
  [[nodiscard]] std::uint64_t size() const;
  // Takes every message up to and including Stream Stop.
  void take(Spill::Message message);
  void abort(const pgoutput::StreamAbort& abort);
  // The messages that were committed.
  Spill commit(Xid xid);

 private:
  Spill& find(Xid xid);
  void keep(Xid subxid, Spill::Message message);

  SpillOptions options_;
  SourceLookups& lookups_;
  std::map<Xid, Spill> open_;
  Spill* block_ = nullptr;
  Xid block_xid_ = 0;
  std::uint64_t other_spills_size_ = 0;
};

}  // namespace tidemark::postgres
