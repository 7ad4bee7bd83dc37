#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/time.h"
#include "state/state.h"

namespace tidemark {

enum class JobKind : std::uint8_t { Load, Backfill, Repair, Verify, Redrive };
inline constexpr std::array<std::string_view, 5> kJobKindNames{"load", "backfill", "repair",
                                                               "verify", "redrive"};

enum class JobState : std::uint8_t {
  Waiting,
  Running,
  Finished,
  Failed,
  Cancelled,
  // Another job of the same copy took over its work.
  Replaced,
};
inline constexpr std::array<std::string_view, 6> kJobStateNames{"waiting", "running",   "finished",
                                                                "failed",  "cancelled", "replaced"};

// What the status says of a copy job, a verify or a redrive. The enums' numbers are stored.
struct JobReport {
  // Unique only together with the sink and the table.
  std::string id;
  JobKind kind = JobKind::Backfill;
  // Empty for a job of all sinks.
  std::string sink;
  // As TableName::text() gives it. Empty for a job of several tables.
  std::string table;
  JobState state = JobState::Waiting;
  std::optional<std::uint64_t> rows;
  std::optional<double> fraction;
  // The rows that a verify left wrong, or the dead letters that a redrive left.
  std::uint64_t faults = 0;
  // What the job is doing or waiting for, or how it ended.
  std::string detail;
  // Only while a person could end its wait.
  std::string fix;
  bool can_cancel = false;
  std::optional<Timestamp> ended;

  [[nodiscard]] bool has_ended() const { return state >= JobState::Finished; }
  [[nodiscard]] bool was_given_up() const {
    return state == JobState::Failed || state == JobState::Cancelled;
  }
};

inline JobReport report_on(const CopyName& copy, const CopyJob& job, JobState state,
                           std::string detail = {}) {
  const JobKind in_stream = job.keys_file.empty() ? JobKind::Backfill : JobKind::Repair;
  return {.id = job.id,
          .kind = job.is_load() ? JobKind::Load : in_stream,
          .sink = copy.first,
          .table = copy.second.text(),
          .state = state,
          .rows = job.rows,
          .detail = std::move(detail),
          .can_cancel = state < JobState::Finished && !job.must_finish()};
}

}  // namespace tidemark
