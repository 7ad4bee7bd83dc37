#include "engine/supervisor.h"

#include "os/log.h"
#include "os/process.h"
#include "engine/monitor/source_monitor.h"

namespace tidemark {
namespace {

// Each switch costs a reconnect, and the kind of transaction that forced one tends to recur.
constexpr auto kStreamingOffFor = std::chrono::minutes{10};
// A restart can fall into a rotation or a failover, and systemd does not restart what has stopped.
constexpr auto kPatienceAtRestart = std::chrono::seconds{10};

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
    case StreamEnd::Switching: broken_invariant("a session does its own switching");
    case StreamEnd::PublicationChanged:
      log::warning("publication {} was changed; checking it again",
                   pipeline.config.source.publication);
      break;
    case StreamEnd::TablesChanged: log::info("looking at the tables again"); break;
    case StreamEnd::NeedsStreamingOff:
      log::info("turning streaming off for {}", duration_text(kStreamingOffFor));
      pipeline.stream_again_at = Clock::now() + kStreamingOffFor;
      break;
    case StreamEnd::MayStreamAgain: pipeline.stream_again_at.reset(); break;
  }
  return true;
}

void back_off(Pipeline& pipeline, const RetryError& error) {
  const Instant now = Clock::now();
  if (pipeline.stop.stop_requested()) {
    throw GaveUp{fmt::format("could not stop cleanly: {}", error.what())};
  }
  pipeline.monitor.note_failure(error.sink(), error.what());
  const Duration wait = pipeline.retry.failed(now);
  if (pipeline.retry.exhausted(now)) {
    throw GaveUp{fmt::format("no progress for {}: {}",
                             duration_text(pipeline.retry.without_progress(now)), error.what())};
  }
  log::warning("{}; retrying in {}", error.what(), duration_text(wait));
  sleep_unless_stopped(wait, pipeline.stop);
}

void wait_for_lease(Pipeline& pipeline) {
  using Claim = StateTable::Claim;
  Claim claim = Claim::Refused;
  while ((claim = pipeline.store.try_to_claim(pipeline.stop)) == Claim::Refused) {
    stand_by(pipeline.monitor);
    pipeline.has_started = true;
    pipeline.retry.progress();
  }
  if (claim == Claim::Renewed) return;
  log::info("this instance is now the active one");
  pipeline.monitor.enter(Phase::Starting);
  // What we remember of the sinks may be older than what another instance has sent them.
  pipeline.delivered.clear();
  pipeline.sent_in.reset();
  pipeline.known_gap.reset();
  pipeline.ends_slot_reader = pipeline.ends_slot_reader || claim == Claim::TakenOver;
}

// False when there is nothing more to do. Throws RetryError for whatever another attempt may mend.
bool attempt(Pipeline& pipeline) {
  wait_for_lease(pipeline);
  try {
    return prepare_next_session(pipeline, run_session(pipeline));
  } catch (const GapError& gap) {
    // Without the lease, it may be a successor's doing.
    pipeline.store.require_lease();
    const bool may_be_ours = !pipeline.knew_of_dropped_slot && pipeline.store.dropped_slot();
    if (pipeline.config.source.on_gap == OnGap::Stop && !may_be_ours) throw;
    pipeline.known_gap = gap.explanation();
    throw RetryError{std::string{gap.cause()}};
  } catch (const DirectoryInUse& error) {
    if (!pipeline.config.state_table) throw;
    throw RetryError{std::string{error.cause()}};
  } catch (const StopError&) {
    pipeline.store.require_lease();
    throw;
  } catch (const GaveUp&) {
    pipeline.store.require_lease();
    throw;
  }
}

}  // namespace

void stand_by(Monitor& monitor) {
  if (monitor.phase() == Phase::StandingBy) return;
  log::info("another instance is active; standing by");
  monitor.enter(Phase::StandingBy);
}

void run_pipeline(const Host& host, std::optional<Until> until) {
  const Config& config = host.config;
  warn_if_unsafe(config.unsafe);
  Pipeline pipeline{host, {config.retry, random_seed()}, CrashPoint::from_environment(), until};
  Duration patience = kPatienceAtRestart;
  std::optional<Instant> first_refused;
  if (!config.state_table) {
    // Damaged state is reported at once, and not only when the source answers.
    const auto state = host.store.load();
    if (state) host.monitor.note_state(*state);
    if (!state) patience = {};
    host.monitor.with_status([dropped = host.store.dropped_slot()](Status& status) {
      status.slot_dropped = dropped.has_value();
    });
  }
  const SlotWatch watch{config, host.monitor, host.store};
  while (!host.stop.stop_requested()) {
    try {
      if (!attempt(pipeline)) return;
    } catch (const Cancelled&) {
      break;
    } catch (const PassingRefusal& refusal) {
      const Instant now = Clock::now();
      first_refused = first_refused.value_or(now);
      if (!pipeline.has_started &&
          (now >= *first_refused + patience || pipeline.retry.exhausted(now)))
        throw StopError{refusal.as_mistake()};
      back_off(pipeline, refusal);
    } catch (const RetryError& error) {
      back_off(pipeline, error);
    }
  }
  log::info("stopped");
}

}  // namespace tidemark
