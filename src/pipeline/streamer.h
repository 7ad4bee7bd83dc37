#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>

#include "core/batcher.h"
#include "pipeline/fanout.h"
#include "pipeline/reporter.h"
#include "sources/postgres/catalog/source_schema.h"
#include "sources/postgres/stream/source_watch.h"
#include "sources/postgres/stream/assembler.h"
#include "sources/postgres/stream/live_lookups.h"
#include "sources/postgres/stream/read_pacer.h"

namespace tidemark {

class Backfiller;

// Why a stream ended without an error.
enum class StreamEnd : std::uint8_t {
  Done,
  PublicationChanged,
  TablesChanged,
  NeedsStreamingOff,
  MayStreamAgain,
  // Between the walsender and a window, or between two windows.
  Switching,
};

// The thread that reads the slot. It never blocks on a sink: when the memory
// budget is spent it stops reading, and goes on reporting.
class Streamer {
 public:
  struct Pulse {
    Instant now;
    Lsn received;
    bool sinks_are_full = false;
  };

  struct Options {
    std::string slot;
    // Its start and end are no news.
    bool quiet = false;
    // Throw TablesOutdated at the first change that a new session would treat otherwise.
    bool ends_when_outdated = false;
    // When streaming is off only for a while.
    std::optional<Instant> stream_again_at;
    // End once all that commits before this is confirmed.
    std::optional<Lsn> until;
    // The slot cannot honestly be beyond this.
    Lsn offered;
    // Called with each position before it is offered.
    Reporter::Record record;
    Reporter::Pace pace{};
    CrashPoint crash_point;
    std::stop_token stop;
    // See Follower. A window is confirmed only at its end.
    bool is_window = false;
    // Asked often, whenever the stream could end at little cost. May be null.
    std::function<bool(const Pulse&)> should_switch;
    // The most bytes of unfinished transactions that a switch may throw away.
    std::uint64_t most_unfinished = 0;
    // Carried over a switch, for formats that repeat it. May be null.
    Lsn* last_commit_end = nullptr;
  };
  struct Surroundings {
    const Config& config;
    SourceSchema& schema;
    Fanout& fanout;
    const SourceWatch& watch;
    RetryPolicy& retry;
    Backfiller* backfiller = nullptr;
  };

  Streamer(postgres::ChangeStream& stream, Options options, Surroundings surroundings);

  StreamEnd run();

 private:
  enum class Input : std::uint8_t { More, Drained, Paused };

  Lsn claim_slot();
  [[nodiscard]] postgres::Relations::Options relation_options();
  std::optional<Lsn> identify(const postgres::Relations::Sighting& sighting, Table& shape);
  Input read(Instant now);
  [[nodiscard]] std::optional<Lsn> until() const;
  [[nodiscard]] bool done_reading() const;
  void end_replay_if_due();
  void on_keepalive(const postgres::Keepalive& keepalive);
  void check_for_end(Input input, Instant now);
  [[nodiscard]] bool is_switch_due(Input input, Instant now) const;
  void check_server(Input input, Instant now);
  void report(Instant now);
  void wait(Input input);
  StreamEnd finish();
  void wait_for_slot_to_move();

  Options options_;
  Surroundings in_;
  postgres::LiveLookups lookups_;
  postgres::ChangeStream& stream_;
  Duration silence_limit_;
  Lsn started_at_;
  Lsn wal_end_at_start_;
  Reporter reporter_;
  Batcher batcher_;
  postgres::Assembler assembler_;

  // Crash points do not count these.
  BatchId batches_without_changes_;
  postgres::ReadPacer pacer_;
  Instant last_heard_ = Clock::now();
  std::optional<StreamEnd> ending_;
  std::optional<Instant> stop_deadline_;
};

}  // namespace tidemark
