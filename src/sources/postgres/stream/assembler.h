#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/batcher.h"
#include "pgwire/server_text.h"
#include "sources/postgres/stream/pgoutput.h"
#include "sources/postgres/stream/relations.h"
#include "sources/postgres/stream/streamed_transactions.h"

namespace tidemark::postgres {

// Turns pgoutput messages into committed transactions, in commit order, and feeds the batcher.
// Throws ProtocolError, RereadWithoutStreaming and TablesOutdated.
class Assembler {
 public:
  struct Options {
    std::vector<SourceTable> tables;
    SpillOptions spill;
    Relations::Options relations;
    Lsn last_commit_end;
    // The database's server_encoding. See server_text.h.
    std::string encoding = "UTF8";
  };

  Assembler(Options options, SourceLookups& lookups, Batcher& batcher);

  // Takes one pgoutput message. Must not be called while unspilling().
  void take(std::string_view message, Lsn lsn, Instant now);

  // A streamed transaction has committed, and is being read back from disk. The caller steps
  // through it, so that backpressure applies.
  [[nodiscard]] bool unspilling() const { return committed_.has_value(); }
  void unspill_next(Instant now);

  [[nodiscard]] Lsn last_commit_end() const { return last_commit_end_; }
  // The bytes of streamed transactions that have not ended.
  [[nodiscard]] std::uint64_t unfinished() const { return streamed_.size(); }

 private:
  struct Committed {
    Spill spill;
    pgoutput::Commit commit;
  };

  void dispatch(std::string_view message, bool streamed);
  void on(const pgoutput::Begin& begin);
  void on(const pgoutput::Commit& commit);
  void on(const pgoutput::Origin& origin);
  void on(const pgoutput::Relation& relation);
  void on(const pgoutput::Type& type);
  void on(const pgoutput::RowChange& change);
  void on(const pgoutput::Truncate& truncate);
  void on(const pgoutput::LogicalMessage& message);
  void on(const pgoutput::StreamStart& start);
  static void on(const pgoutput::StreamStop& stop);
  void on(const pgoutput::StreamCommit& commit);
  void on(const pgoutput::StreamAbort& abort);
  void expect_transaction(bool open, std::string_view message_name) const;

  Batcher& batcher_;
  Witness* witness_;
  pgoutput::Decoder decoder_;
  std::optional<ServerText> text_;
  Relations relations_;
  StreamedTransactions streamed_;
  std::optional<Committed> committed_;

  Instant now_;
  // The LSN of the message being handled.
  Lsn lsn_;
  Lsn last_commit_end_;
  pgoutput::Begin open_;
  // Counts every change that the server sent, ours or not, so that no setting can alter it.
  std::uint64_t seq_ = 0;
};

}  // namespace tidemark::postgres
