#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pgwire/connection.h"
#include "sources/postgres/stream/change_stream.h"

namespace tidemark::postgres {

StreamFrame decode_frame(std::string_view bytes);
std::string encode_status(const StatusUpdate& status, Timestamp now);

// How often to report to a server with that wal_sender_timeout; zero means it has none.
Duration status_interval(Duration sender_timeout);

// Holds a slot, and reads it through a walsender.
class ReplicationStream final : public ChangeStream {
 public:
  // The server passes over what commits below `from`, or below where the slot stands.
  ReplicationStream(Connection connection, Options options, Lsn from = {});

  // The end of the stream is a RetryError.
  std::optional<StreamFrame> read() override;
  [[nodiscard]] bool exhausted() const override { return false; }
  void send(const StatusUpdate& status) override;
  [[nodiscard]] int socket() const override { return connection_.socket(); }
  [[nodiscard]] Duration sender_timeout() const override { return sender_timeout_; }

 private:
  // Call while handling `error`.
  [[noreturn]] void explain(const SqlError& error) const;
  [[noreturn]] void unreadable(std::string_view evidence) const;

  Connection connection_;
  Options options_;
  Duration sender_timeout_;
};

}  // namespace tidemark::postgres
