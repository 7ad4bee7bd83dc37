// Decides when to leave the socket alone.
//
// The walsender sends each message by itself, and against an eager reader half its time goes into
// pushing tiny packets and waking us. If we stop reading for a moment, its kernel joins them into
// large ones and it runs about twice as fast. But a pause adds latency when messages trickle, and
// stalls the server when the buffers between us are small, as a Unix socket's are.
//
// The send times in the messages tell these cases apart, on the server's clock alone: we pause only
// while messages are dense, only after reading all that was sent during the last pause, and for
// less time when the server fell silent before the last pause was over.
#pragma once

#include <cstddef>
#include <optional>

#include "core/time.h"

namespace tidemark::postgres {

class ReadPacer {
 public:
  void on_message(Timestamp sent);
  // The socket is empty. How long to pause, or nothing to wait for input as usual.
  std::optional<Duration> on_drained();

 private:
  using Micros = std::chrono::microseconds;

  Micros pause_{1000};
  bool paused_ = false;
  bool server_stalled_ = false;
  Timestamp period_start_;
  Timestamp last_sent_;
  std::size_t messages_ = 0;
};

}  // namespace tidemark::postgres
