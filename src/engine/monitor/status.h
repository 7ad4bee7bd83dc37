#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/names.h"
#include "sources/postgres/wal_reading.h"

namespace tidemark {

enum class Phase : std::uint8_t { Starting, StandingBy, Loading, Streaming, Retrying, Stopped };
inline constexpr std::array<std::string_view, 6> kPhaseNames{"starting",  "standing_by", "loading",
                                                             "streaming", "retrying",    "stopped"};
inline std::string_view phase_name(Phase phase) {
  return kPhaseNames.at(static_cast<std::size_t>(phase));
}

struct LatencyHistogram {
  // In seconds.
  static constexpr std::array kBounds{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                      0.25,  0.5,    1.0,   2.5,  10.0,  60.0, 300.0};

  // The last is for all beyond the bounds.
  std::array<std::uint64_t, kBounds.size() + 1> counts{};
  double sum = 0;

  void add(double seconds, std::uint64_t times) {
    counts.at(std::ranges::lower_bound(kBounds, seconds) - kBounds.begin()) += times;
    sum += seconds * static_cast<double>(times);
  }
};

// What a sink's dead letter file holds.
struct DeadLetterFigures {
  std::uint64_t count = 0;
  // The time of each table's last, in ISO 8601.
  std::map<TableName, std::string> latest;
};

// Each position says that the sink has every transaction that commits below it. Zero if unknown.
struct SinkFigures {
  Lsn accepted;
  Lsn durable;
  Lsn visible;
  // Someone waits for what is durable and not visible yet.
  bool wanted_visible = false;
  // Its tables may lack rows until the stream has come this far.
  Lsn incomplete_below;
  // It has had work since then, and has not moved.
  std::optional<Instant> waiting_since;
  // Why it last failed, until it moves.
  std::string trouble;
  std::uint64_t retries = 0;
  LatencyHistogram latency;
  DeadLetterFigures dead_letters;
  // What SinkConfig::dead_letters stood at when the file was read.
  std::uint64_t dead_letters_seen = 0;
};

struct TableFigures {
  // By Op, from Read to Truncate.
  using ByOperation = std::array<std::uint64_t, static_cast<std::size_t>(Op::Truncate) + 1>;
  ByOperation rows{};
  ByOperation bytes{};
  std::uint64_t drifts = 0;
};

// One table in one sink.
using CopyName = std::pair<std::string, TableName>;

struct CopyFigures {
  enum class Work : std::uint8_t { None, Refresh, RequiredBackfill, Load };
  Work work = Work::None;
  // See TableRecord.
  std::string drift;
  std::string version;
};

// What verify last found of a copy. It counts for as long as the copy has that version.
struct Verdict {
  Timestamp time;
  std::string version;
  std::uint64_t rows = 0;
  std::uint64_t missing = 0;
  std::uint64_t extra = 0;
  std::uint64_t different = 0;
  bool repaired = false;
};

struct LoadFigures {
  // Nothing for a full load.
  std::optional<TableName> backfilled;
  std::optional<double> fraction;
  std::uint64_t rows = 0;
};

// What is known of a pipeline at one moment. Counters run from the start of the process.
struct Status {
  Phase phase = Phase::Starting;
  // Nothing has come of the attempts since then.
  std::optional<Instant> failing_since;
  std::string failure;
  // Those that no sink caused.
  std::uint64_t source_retries = 0;
  // While a session runs: when its main thread last came round.
  std::optional<Instant> last_turn;
  // While it streams: when that server started. Positions mean nothing on another.
  std::string streaming_from;

  // The latest, even if the source no longer answers.
  std::optional<postgres::WalReading> wal;
  std::optional<std::string> source_trouble;
  // Since then the source has had WAL that some sink lacks.
  std::optional<Instant> behind_since;
  // The commit time of the oldest transaction on its way, by our clock.
  std::optional<Timestamp> oldest_undelivered;
  bool slot_dropped = false;

  Lsn received;
  Lsn confirmed;
  // In the config's order.
  std::vector<SinkFigures> sinks;
  std::map<TableName, TableFigures> tables;
  std::map<CopyName, CopyFigures> copies;
  std::map<CopyName, Verdict> verdicts;
  std::optional<LoadFigures> load;

  // Without a stream, the slot is all that says how far the sinks are.
  void note_reading(const postgres::WalReading& reading) {
    wal = reading;
    source_trouble.reset();
    if (phase == Phase::Streaming || !reading.slot) return;
    confirmed = reading.slot->confirmed;
    for (SinkFigures& sink : sinks) sink.accepted = sink.durable = confirmed;
  }

  // The least of one of the sinks' positions.
  [[nodiscard]] Lsn everywhere(Lsn SinkFigures::* position) const {
    return std::ranges::min(sinks, {}, position).*position;
  }
};

}  // namespace tidemark
