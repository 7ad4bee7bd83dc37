#pragma once

#include "pgwire/connection.h"
#include "sources/postgres/stream/replication_stream.h"

namespace tidemark::postgres {

inline constexpr std::chrono::minutes kLongestWindowQuery{5};

// A slot's changes up to a position, peeked through SQL. They are the walsender's own bytes, but
// the server writes them all to a temporary file and then sends them in bulk, which is much cheaper
// than a packet for each. Peeking moves nothing. The last frame is a keepalive at that position,
// unless the server refused.
class SlotWindow final : public ChangeStream {
 public:
  struct Connections {
    Connection reader;
    // Kept from idling out.
    Connection& control;
    // For the confirmation. The slot is free again by the time that the first change comes.
    std::function<Connection()> open_replication;
  };

  SlotWindow(Connections connections, Options options, Lsn start, Lsn end);

  std::optional<StreamFrame> read() override;
  [[nodiscard]] bool exhausted() const override { return exhausted_; }
  void send(const StatusUpdate& status) override;
  [[nodiscard]] int socket() const override { return connections_.reader.socket(); }
  [[nodiscard]] Duration sender_timeout() const override { return kLongestWindowQuery; }

  // Until the first change came.
  [[nodiscard]] Duration time_to_build() const { return built_.value_or(asked_) - asked_; }

 private:
  std::optional<StreamFrame> refused(std::string_view why);

  Connections connections_;
  Options options_;
  std::optional<ReplicationStream> walsender_;
  Lsn confirmed_;
  Lsn end_;
  Instant asked_ = Clock::now();
  std::optional<Instant> built_;
  bool exhausted_ = false;
};

// Moves the slot's restart_lsn as near to `confirmed` as it can go, which spares the next reader
// decoding what lies between.
void advance_restart_lsn(Connection& sql, const std::string& slot, Lsn confirmed);

// One message of the binary COPY that a window reads. Nothing for the trailer. Throws
// ProtocolError.
std::optional<XLogData> decode_window_row(std::string_view bytes, bool is_first);

// Has this connection's temporary files limited, to `most` bytes if it may choose. Otherwise says
// why the server should not be asked for windows.
std::optional<std::string> prepare_for_windows(Connection& sql, std::uint64_t most);

// Has the server stream any transaction of over 4 MB. Changes that it passes on while they are
// still in the processor's cache cost it a tenth less.
void decode_in_small_pieces(Connection& sql);

}  // namespace tidemark::postgres
