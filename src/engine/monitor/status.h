#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "copy/copy_context.h"
#include "core/problem.h"
#include "engine/monitor/job_report.h"

namespace tidemark {

enum class Phase : std::uint8_t { Starting, StandingBy, Loading, Streaming, Retrying, Stopped };
inline constexpr std::array<std::string_view, 6> kPhaseNames{"starting",  "standing_by", "loading",
                                                             "streaming", "retrying",    "stopped"};
inline std::string_view phase_name(Phase phase) {
  return kPhaseNames.at(static_cast<std::size_t>(phase));
}

enum class LaneState : std::uint8_t {
  Closed,
  Opening,
  Loading,
  Following,
  Retrying,
  Paused,
  Parked
};
inline constexpr std::array<std::string_view, 7> kLaneStateNames{
    "closed", "opening", "loading", "following", "retrying", "paused", "parked"};
inline std::string_view lane_state_name(LaneState state) {
  return kLaneStateNames.at(static_cast<std::size_t>(state));
}

// A sentence to append to a fix, offering `tidemark skip`. Empty unless one row is the cause.
std::string offer_to_skip(const std::string& sink, const LaneTrouble& trouble);
// The trouble's own fix, and how to have the lane go on after it.
std::string fix_for_parked_lane(const std::string& sink, const LaneTrouble& trouble);

struct LatencyHistogram {
  // The buckets' upper bounds, in seconds.
  static constexpr std::array kBounds{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                      0.25,  0.5,    1.0,   2.5,  10.0,  60.0, 300.0};

  // The last bucket is for all beyond the bounds.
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
  // The time of each table's last dead letter, in ISO 8601.
  std::map<TableName, std::string> latest;
};

struct SinkFigures {
  LaneState state = LaneState::Closed;
  Instant state_since;
  // The sink has been started in this process.
  bool has_started = false;
  // Why its lane last failed, until it makes progress.
  std::optional<LaneTrouble> failure;
  // Why a request failed that the sink repeats by itself, until it moves.
  std::string trouble;
  Instant trouble_at;
  // The id of the row that either of those is about, which `skip` would set aside.
  std::string refused_row;
  // See LaneRecord::missed_events.
  std::map<std::string, std::string> missed_events;
  std::uint64_t retries = 0;
  LatencyHistogram latency;
  std::optional<JobFigures> job;
  Instant job_moved_at;
  DeadLetterFigures dead_letters;
  // What the file held at the start, and all that have been added since.
  std::uint64_t dead_letters_total = 0;
  // The value of dead_letters_total when the file was last read.
  std::uint64_t dead_letters_seen = 0;

  // Monitor::snapshot() fills in the remaining fields from the ledger. Each position says that the
  // sink has every transaction that commits below it. Zero if unknown.
  Lsn accepted;
  Lsn durable;
  // The sink has missed changes, and will be read again.
  bool is_let_go = false;
  bool can_be_rebuilt = false;
  // Since when the sink has had work without making progress.
  std::optional<Instant> waiting_since;
  // Since when the source has had changes that the sink lacks.
  std::optional<Instant> behind_since;
  // The size of the journal segments that the sink still needs. Unknown until the journal is open.
  std::optional<std::uint64_t> journal_bytes;

  // The dead letters in the file, and those on their way to it.
  [[nodiscard]] std::uint64_t dead_letters_waiting() const {
    return dead_letters.count + dead_letters_total - dead_letters_seen;
  }
};

// A sink whose cursor has not passed `cursor` has been behind since that time.
struct LagMark {
  Lsn cursor;
  Timestamp since;
};

// For a sink whose stored cursor was saved at that time: it had everything until then, unless one
// of the `marks` knows better.
LagMark lag_at_rest(const std::string& sink, Lsn cursor, Timestamp saved,
                    const std::map<std::string, LagMark>& marks);

// How a run of the pipeline ended.
struct RunEnd {
  // When the run ended. Empty if the process died.
  std::optional<Timestamp> time;
  std::string cause;
  // Empty unless the run failed.
  std::string fix;
};

struct TableFigures {
  // By Op, from Read to Truncate.
  using ByOperation = std::array<std::uint64_t, static_cast<std::size_t>(Op::Truncate) + 1>;
  ByOperation rows{};
  ByOperation bytes{};
  std::uint64_t drifts = 0;
};

struct CopyFigures {
  enum class Work : std::uint8_t { None, Refresh, RequiredBackfill, Load };
  Work work = Work::None;
  // See CopyRecord::drift and CopyRecord::version().
  std::string drift;
  std::string version;
  std::optional<JobReport> job;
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

struct StreamFigures {
  Lsn received;
  Lsn confirmed;
  // Nothing has come of the attempts since the last failure.
  bool is_failing = false;
  // See Backlog.
  bool is_journal_full = false;
  bool is_journal_holding = false;
};

// What is known of a pipeline at one moment. Counters run from the start of the process.
struct Status {
  std::shared_ptr<const Config> config;
  Phase phase = Phase::Starting;
  // Since when attempts to read the source have made no progress.
  std::optional<Instant> failing_since;
  std::string failure;
  std::uint64_t source_retries = 0;
  // While capture reads: when it last came round.
  std::optional<Instant> last_turn;
  // While capture reads: when the source server started. Positions mean nothing on another.
  std::string streaming_from;

  // The latest reading of the source, even if it no longer answers.
  std::optional<SourceHealth> wal;
  std::optional<std::string> source_trouble;
  bool slot_dropped = false;
  StreamFigures stream;
  std::optional<std::uint64_t> journal_bytes;
  // How the last run ended. Set only while the pipeline is stopped.
  std::optional<RunEnd> last_run;

  // In the config's order.
  std::vector<SinkFigures> sinks;
  // Lanes that are not in the config: the engine's own, and logs that have left it.
  std::map<std::string, SinkFigures> other_lanes;
  std::map<TableName, TableFigures> tables;
  std::map<CopyName, CopyFigures> copies;
  std::map<CopyName, Verdict> verdicts;
  std::vector<TableProblem> table_problems;
  // Paths into JSON that matched nothing in their tables' first rows.
  std::vector<Problem> missed_paths;
  // See Monitor::recent_jobs(). A copy job that has not ended is with its copy instead.
  std::vector<JobReport> jobs;

  // The least of one of the sinks' positions.
  [[nodiscard]] Lsn everywhere(Lsn SinkFigures::* position) const {
    return std::ranges::min(sinks, {}, position).*position;
  }
  // A load if there is one, or else any job.
  [[nodiscard]] std::optional<JobFigures> foremost_job() const;
  // Adds what the state says of the copies, and of lanes whose standing is not known better.
  void add_state(const State& state);
};

}  // namespace tidemark
