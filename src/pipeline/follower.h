#pragma once

#include "engine/monitor/monitor.h"
#include "pipeline/streamer.h"
#include "sources/postgres/stream/slot_window.h"

namespace tidemark {

// Follows the slot through the walsender, and when far behind, through windows peeked in SQL.
//
// Each stretch of streaming and each window is a Streamer of its own, and ends as a clean stop
// does: between transactions, with all that it read durable and confirmed. So the next starts from
// the slot with nothing to repeat, and a crash at a switch is like any other.
//
// Between two calls nothing holds the slot. An advisory lock keeps other Tidemarks out meanwhile,
// and before a window is confirmed the slot is checked to be where it was, in case anyone else
// moved it.
class Follower {
 public:
  struct Setup {
    Streamer::Options options;
    postgres::ChangeStream::Options stream;
    // To the server that the session began on.
    std::function<postgres::Connection(std::stop_token)> connect;
    Monitor& monitor;
    // No catching up before then. It outlives the session.
    Instant& catch_up_after;
  };

  Follower(Setup setup, Streamer::Surroundings surroundings);
  StreamEnd run(postgres::Connection replication);

 private:
  struct WindowResult {
    StreamEnd end;
    Lsn confirmed;
    bool sinks_are_slower;
  };

  StreamEnd stream(postgres::Connection replication);
  bool should_catch_up(const Streamer::Pulse& pulse);
  bool take_control();
  // Nothing if streaming is to go on.
  std::optional<StreamEnd> catch_up();
  WindowResult deliver_window(Lsn start, Lsn end);
  // Where the next window should end. Nothing near the head.
  [[nodiscard]] std::optional<Lsn> window_end(const postgres::WalReading& wal, Lsn start) const;
  [[nodiscard]] bool would_decode_too_much_again(const postgres::WalReading& wal) const;
  postgres::Connection connect_for_windows();
  void require_unmoved(Lsn start) const;
  void rest_from_catching_up(std::string_view why);

  Setup setup_;
  Streamer::Surroundings in_;
  const SourceConfig& source_;
  std::string started_at_;
  Lsn last_commit_end_;
  // Holds the lock, from before the walsender goes until the next has come.
  std::unique_ptr<postgres::Connection> control_;
  Instant watched_since_;
  bool sinks_were_full_ = false;
  bool wants_small_pieces_ = setup_.stream.streaming;
};

}  // namespace tidemark
