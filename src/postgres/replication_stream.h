#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "postgres/connection.h"

namespace tidemark::postgres {

struct XLogData {
  Lsn start;
  Timestamp sent;
  // One pgoutput message. Valid until the next read.
  std::string_view payload;
};

struct Keepalive {
  // The server has sent every transaction that commits before this.
  Lsn position;
  bool reply_requested = false;
};

using StreamFrame = std::variant<XLogData, Keepalive>;

struct StatusUpdate {
  Lsn received;
  // The only field that moves the slot.
  Lsn flushed;
  // An idle server is as silent as a dead one unless it is asked.
  bool request_reply = false;
};

StreamFrame decode_frame(std::string_view bytes);
std::string encode_status(const StatusUpdate& status, Timestamp now);

// How often to report to a server with that wal_sender_timeout; zero means it has none.
Duration status_interval(Duration sender_timeout);

// Holds a slot and reads from wherever it stands.
class ReplicationStream {
 public:
  struct Options {
    std::string slot;
    std::string publication;
    // Take large transactions while they are in progress.
    bool streaming = true;
  };

  ReplicationStream(Connection connection, Options options);

  // The next frame, if one has arrived. Never waits. The end of the stream is a RetryError.
  std::optional<StreamFrame> read();
  void send(const StatusUpdate& status);

  [[nodiscard]] int socket() const { return connection_.socket(); }
  [[nodiscard]] Duration sender_timeout() const { return sender_timeout_; }

 private:
  // Call while handling `error`.
  [[noreturn]] void explain(const SqlError& error) const;
  [[noreturn]] void unreadable(std::string_view evidence) const;

  Connection connection_;
  Options options_;
  Duration sender_timeout_;
};

}  // namespace tidemark::postgres
