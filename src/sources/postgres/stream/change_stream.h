#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "core/lsn.h"
#include "core/time.h"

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

// A slot's changes, from wherever it stands.
class ChangeStream {
 public:
  struct Options {
    std::string slot;
    std::string publication;
    // Take large transactions while they are in progress.
    bool streaming = true;
  };

  ChangeStream() = default;
  ChangeStream(const ChangeStream&) = delete;
  ChangeStream& operator=(const ChangeStream&) = delete;
  virtual ~ChangeStream() = default;

  // The next frame, if one has arrived. Never waits.
  virtual std::optional<StreamFrame> read() = 0;
  // Whether a bounded stream, such as a catch-up window, has given its last frame.
  [[nodiscard]] virtual bool exhausted() const = 0;
  virtual void send(const StatusUpdate& status) = 0;
  [[nodiscard]] virtual int socket() const = 0;
  // The server may be silent for this long, and wants to hear from us as often. Zero for no limit.
  [[nodiscard]] virtual Duration sender_timeout() const = 0;
};

}  // namespace tidemark::postgres
