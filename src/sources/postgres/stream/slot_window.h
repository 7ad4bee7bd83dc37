#pragma once

#include "pgwire/connection.h"
#include "sources/postgres/stream/replication_stream.h"
#include "sources/postgres/stream/window_queue.h"

namespace tidemark::postgres {

inline constexpr std::chrono::minutes kLongestWindowQuery{5};

// A slot's changes in one span of WAL, peeked through SQL. They are the walsender's own bytes, but
// the server writes them all to a temporary file and then sends them in bulk, which is much cheaper
// than a packet for each. Peeking moves nothing. The last frame is a keepalive at the span's end,
// unless the server refused.
class SlotWindow final : public Window {
 public:
  struct Connections {
    Connection reader;
    // Kept from idling out.
    Connection& control;
    // For the confirmation. The slot is free again by the time that the first change comes.
    std::function<Connection()> open_replication;
  };

  // `copy` names a temporary copy of the slot that the reader owns, and that stands at the span's
  // start or before it. Without one, the slot itself must stand at that start.
  SlotWindow(Connections connections, Options options, WindowSpan span,
             const std::optional<std::string>& copy);

  bool is_being_built() override;
  [[nodiscard]] bool is_overdue() const override;
  std::optional<StreamFrame> read() override;
  [[nodiscard]] bool exhausted() const override { return exhausted_; }
  void send(const StatusUpdate& status) override;
  [[nodiscard]] int socket() const override { return connections_.reader.socket(); }
  [[nodiscard]] Duration sender_timeout() const override { return kLongestWindowQuery; }

  // Until the first change came.
  [[nodiscard]] Duration time_to_build() const { return built_.value_or(asked_) - asked_; }
  // Of the changes that have been read.
  [[nodiscard]] std::uint64_t bytes_read() const { return bytes_read_; }

 private:
  std::optional<StreamFrame> receive();
  std::optional<StreamFrame> refused(std::string_view why);

  Connections connections_;
  Options options_;
  std::optional<ReplicationStream> walsender_;
  Lsn confirmed_;
  Instant asked_ = Clock::now();
  std::optional<Instant> built_;
  // The frame that showed it to be built, until that is read.
  std::optional<StreamFrame> first_frame_;
  std::uint64_t bytes_read_ = 0;
  bool exhausted_ = false;
};

// One message of the binary COPY that a window reads. Nothing for the trailer. Throws
// ProtocolError.
std::optional<XLogData> decode_window_row(std::string_view bytes, bool is_first);

}  // namespace tidemark::postgres
