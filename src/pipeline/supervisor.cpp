#include "pipeline/supervisor.h"

#include "os/log.h"
#include "os/process.h"
#include "pipeline/control/control_socket.h"

namespace tidemark {
namespace {

// Each switch costs a reconnect, and the kind of transaction that forced one tends to recur.
constexpr auto kStreamingOffFor = std::chrono::minutes{10};

void warn_if_unsafe(const UnsafeConfig& unsafe) {
  if (unsafe.ack == AckPolicy::Accepted) {
    log::warning(
        "UNSAFE: ack = \"accepted\" confirms changes before they are durable. A crash WILL LOSE "
        "DATA. This setting exists only to test the tests");
  }
  if (!unsafe.require_primary_key) {
    log::warning(
        "UNSAFE: require_primary_key = false lets a replay add rows that NEVER GO AWAY to a table "
        "without a key");
  }
  if (unsafe.inconsistent_snapshot) {
    log::warning(
        "UNSAFE: snapshot = \"inconsistent\" makes the slot after the copy. Writes in between WILL "
        "BE LOST. This setting exists only to test the tests");
  }
}

// False when there is nothing more to do.
bool prepare_next_session(Pipeline& pipeline, StreamEnd end) {
  switch (end) {
    case StreamEnd::Done: return false;
    case StreamEnd::PublicationChanged:
      log::warning("publication {} was changed; checking it again",
                   pipeline.config.source.publication);
      break;
    case StreamEnd::TablesChanged: log::info("looking at the tables again"); break;
    case StreamEnd::NeedsStreamingOff:
      pipeline.stream_again_at = Clock::now() + kStreamingOffFor;
      break;
    case StreamEnd::MayStreamAgain: pipeline.stream_again_at.reset(); break;
  }
  return true;
}

void back_off(Pipeline& pipeline, const std::exception& error) {
  const Instant now = Clock::now();
  if (pipeline.stop.stop_requested()) {
    throw GaveUp{fmt::format("could not stop cleanly: {}", error.what())};
  }
  const Duration wait = pipeline.retry.failed(now);
  if (pipeline.retry.exhausted(now)) {
    throw GaveUp{fmt::format("no progress for {}: {}",
                             duration_text(pipeline.retry.without_progress(now)), error.what())};
  }
  log::warning("{}; retrying in {}", error.what(), duration_text(wait));
  sleep_unless_stopped(wait, pipeline.stop);
}

}  // namespace

void run_pipeline(const Config& config, std::optional<Until> until, const std::stop_token& stop) {
  warn_if_unsafe(config.unsafe);
  Pipeline pipeline{.config = config,
                    .store = StateStore{config.state_dir},
                    .retry = {config.retry, random_seed()},
                    .crash_point = CrashPoint::from_environment(),
                    .stop = stop,
                    .until = until};
  // Damaged state is reported at once, and not only when the source answers.
  std::ignore = pipeline.store.load();
  const ControlServer control_server{config.state_dir, pipeline.control};

  while (!stop.stop_requested()) {
    try {
      if (!prepare_next_session(pipeline, run_session(pipeline))) return;
    } catch (const Cancelled&) {
      break;
    } catch (const GapError& gap) {
      if (config.source.on_gap == OnGap::Stop) throw;
      pipeline.known_gap = gap.explanation();
      back_off(pipeline, RetryError{std::string{gap.cause()}});
    } catch (const RetryError& error) {
      back_off(pipeline, error);
    }
  }
  log::info("stopped");
}

}  // namespace tidemark
