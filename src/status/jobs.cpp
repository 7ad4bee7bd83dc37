#include "status/jobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "sources/registry.h"

namespace tidemark {
namespace {

constexpr std::size_t kMostJobsInLine = 20;
constexpr Duration kJobPatience = std::chrono::seconds{5};

std::string fix_for_blocked_read(const Config& config) {
  const SourceKind& kind = source_kind(config.source.endpoint.url);
  const char* const elsewhere = kind.has_gtids ? "SHOW PROCESSLIST" : "db.currentOp()";
  return fmt::format(
      "if a lock or an old transaction at the source holds it up, find that with {} and end it",
      kind.name == kPostgres ? "pg_stat_activity" : elsewhere);
}

// Empty if the sink would take rows.
std::string wait_for_sink(const Status& status, const SinkFigures& sink, Instant now) {
  if (status.phase == Phase::Stopped) return "waiting for the pipeline to run";
  if (sink.state != LaneState::Following && sink.state != LaneState::Loading)
    return fmt::format("waiting for the sink, which is {}", lane_state_name(sink.state));
  if (!sink.trouble.empty()) return "waiting for the sink: " + sink.trouble;
  return now - sink.waiting_since.value_or(now) > kJobPatience ? "waiting for the sink" : "";
}

void add_progress(const Status& status, const SinkFigures& sink, Instant now, JobReport& job) {
  job.detail = wait_for_sink(status, sink, now);
  const bool is_load = job.kind == JobKind::Load;
  if (!sink.job || (sink.job->table ? sink.job->table->text() != job.table : !is_load)) {
    if (job.detail.empty()) job.detail = sink.job ? "waiting for another job" : "about to start";
    return;
  }
  job.rows = sink.job->rows;
  job.fraction = sink.job->fraction;
  if (!job.detail.empty()) return;
  job.detail = sink.job->activity;
  const Duration still = now - sink.job_moved_at;
  // A sweep counts no rows, so it may be at work though its figures stand still.
  const bool counts_rows = job.detail == "reading" || job.detail == "loading";
  if (counts_rows && still > kJobPatience)
    job.detail = "waiting for the source, which has given no row for " + duration_text(still);
  if (!job.detail.starts_with("waiting")) {
    job.state = JobState::Running;
  } else if (still > std::chrono::seconds{2}) {
    job.fix = fix_for_blocked_read(*status.config);
  }
}

std::vector<JobReport> copy_jobs_of(const Status& status, const std::string& sink) {
  std::vector<JobReport> jobs;
  bool has_load = false;
  for (const auto& [name, copy] : status.copies) {
    if (name.first != sink || !copy.job) continue;
    if (copy.job->kind == JobKind::Load) {
      has_load = true;
    } else {
      jobs.push_back(*copy.job);
    }
  }
  if (has_load) jobs.insert(jobs.begin(), {.id = "load", .kind = JobKind::Load, .sink = sink});
  return jobs;
}

}  // namespace

std::vector<JobReport> list_jobs(const Status& status, Instant now) {
  std::vector<JobReport> jobs;
  std::vector<JobReport> in_line;
  for (std::size_t i = 0; i < status.sinks.size(); ++i) {
    for (JobReport& job : copy_jobs_of(status, status.config->sinks[i].name)) {
      add_progress(status, status.sinks[i], now, job);
      if (job.kind == JobKind::Load || job.fraction || job.state == JobState::Running ||
          !job.fix.empty()) {
        jobs.push_back(std::move(job));
      } else if (in_line.size() < kMostJobsInLine) {
        in_line.push_back(std::move(job));
      }
    }
  }
  const auto& noted = status.jobs;
  std::ranges::remove_copy_if(noted, std::back_inserter(jobs), &JobReport::has_ended);
  std::ranges::move(in_line, std::back_inserter(jobs));
  std::ranges::copy_if(noted.rbegin(), noted.rend(), std::back_inserter(jobs),
                       &JobReport::has_ended);
  return jobs;
}

}  // namespace tidemark
