#include "engine/monitor/listed_job.h"

#include "core/error.h"
#include "os/process.h"

namespace tidemark {

void run_as_job(Monitor& monitor, JobReport job, const std::function<void(JobReport&)>& work) {
  const auto note = [&](JobState state) {
    job.state = state;
    monitor.note_job(job);
  };
  job.id = random_id();
  note(JobState::Running);
  try {
    work(job);
  } catch (const Cancelled&) {
    job.detail = "the pipeline was stopped";
    note(JobState::Cancelled);
    throw;
  } catch (const std::exception& error) {
    job.detail = error.what();
    note(JobState::Failed);
    throw;
  }
  note(JobState::Finished);
}

}  // namespace tidemark
