#pragma once

#include <algorithm>
#include <set>

#include "config/config.h"
#include "engine/monitor/status.h"

namespace tidemark {

// One thing that a person should know of a pipeline.
struct Finding {
  enum class Level : std::uint8_t {
    Problem,
    // The pipeline is not ready, but nothing is wrong: it is starting or loading, say.
    Pending,
    // The only level that leaves the pipeline ready.
    Warning,
  };

  Level level = Level::Problem;
  std::string cause;
  // Empty only if the finding is pending.
  std::string fix;
  // What the fix's commands act on, and their names, which are those of the page's actions.
  std::string sink;
  std::optional<TableName> table;
  std::vector<std::string> actions;

  [[nodiscard]] std::string text() const { return fix.empty() ? cause : cause + ". Fix: " + fix; }
};

// How far a sink is behind the source. What is unknown is nothing, and never zero.
struct Lag {
  std::optional<std::uint64_t> bytes;
  std::optional<Duration> time;
};

// What a status means. No I/O.
struct Assessment {
  struct Holder {
    std::size_t sink = 0;
    std::string reason;
  };
  struct SinkHealth {
    Lag lag;
    bool is_stuck = false;
    bool is_loading = false;
    bool has_wrong_copy = false;
    // The sink has dead letters or missed events that nothing has made up for.
    bool lacks_rows = false;
  };

  std::vector<Finding> findings;
  // Whether the source answers. Empty until it has first answered or failed to.
  std::optional<bool> source_answers;
  // The source's latest answer. Nothing once that is out of date.
  std::optional<SourceHealth> source;
  // The lag of the slowest sink.
  Lag lag;
  std::optional<std::uint64_t> wal_budget;
  // The sink that has had the slot waiting for longest.
  std::optional<Holder> holder;
  // The source is over its budget, and the journal cannot relieve it.
  bool is_wal_unbounded = false;
  // In the config's order.
  std::vector<SinkHealth> sinks;
  std::set<CopyName> wrong_copies;

  [[nodiscard]] bool is_ready() const {
    return std::ranges::all_of(
        findings, [](const Finding& finding) { return finding.level == Finding::Level::Warning; });
  }
};

Assessment assess(const Status& status, Instant now);

// False if capture has hung. None of its own waits is nearly as long.
bool is_alive(const Status& status, Instant now);

}  // namespace tidemark
