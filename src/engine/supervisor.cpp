#include "engine/supervisor.h"

#include "engine/engine.h"
#include "os/log.h"
#include "os/process.h"
#include "sources/registry.h"

namespace tidemark {
namespace {

// How long a refusal by the state table's server is retried at start-up, as during a failover.
constexpr auto kPatienceWithStateTable = std::chrono::seconds{10};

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

class Supervisor {
 public:
  Supervisor(StateStore& store, Monitor& monitor, Control& control, std::optional<Until> until,
             std::stop_token stop)
      : store_{store},
        control_{control},
        until_{until},
        stop_{std::move(stop)},
        world_{threads(), local_files(), store,
               monitor,   make_source,   CrashPoint::from_environment()},
        retry_{retry_limits_of(*monitor.config(), until), random_seed()} {}

  void run() {
    const std::stop_callback wake_on_stop{stop_, [this] { control_.wakeup().notify(); }};
    while (!stop_.stop_requested()) {
      try {
        wait_for_lease();
        run_engine();
        return;
      } catch (const Cancelled&) {
        break;
      } catch (const RetryError& error) {
        back_off(error);
      }
    }
    log::info("stopped");
  }

 private:
  void wait_for_lease() {
    std::optional<SourceMonitor> watch;
    Claim claim = Claim::Refused;
    while ((claim = store_.try_to_claim(stop_)) == Claim::Refused) {
      stand_by(world_.monitor);
      if (!watch) watch.emplace(world_, nullptr, nullptr);
      options_.has_stood_by = true;
      retry_.progress();
    }
    has_reached_state_ = true;
    world_.monitor.stand_by(false);
    if (claim != Claim::Renewed) log::info("this instance is now the active one");
    options_.takes_over = claim == Claim::TakenOver;
  }

  // Without the lease, a failure may be a successor's doing.
  void run_engine() try {
    Engine engine{world_, world_.monitor.config(), until_, options_, control_.wakeup()};
    while (true) {
      if (stop_.stop_requested()) engine.stop();
      if (control_.serve(engine)) world_.monitor.announce();
      const std::optional<Instant> again = engine.step(Clock::now());
      if (!again) return;
      if (engine.parts().board.is_capturing()) {
        options_.has_stood_by = true;
        retry_.progress();
      }
      control_.wakeup().wait(*again - Clock::now());
    }
  } catch (const StopError&) {
    store_.require_lease();
    throw;
  } catch (const GaveUp&) {
    store_.require_lease();
    throw;
  }

  // Only the state's table can fail here.
  void back_off(const RetryError& error) {
    const Instant now = Clock::now();
    if (stop_.stop_requested())
      throw GaveUp{fmt::format("could not stop cleanly: {}", error.what())};
    const auto* const refusal = dynamic_cast<const PassingRefusal*>(&error);
    if (refusal != nullptr && !has_reached_state_ && !options_.has_stood_by &&
        (retry_.without_progress(now) >= kPatienceWithStateTable || retry_.exhausted(now)))
      throw StopError{refusal->as_mistake()};
    world_.monitor.note_source_failure(error.what(), now);
    const Duration wait = retry_.failed(now);
    if (retry_.exhausted(now))
      throw GaveUp{fmt::format("no progress for {}: {}",
                               duration_text(retry_.without_progress(now)), error.what())};
    log::warning("{}; retrying in {}", error.what(), duration_text(wait));
    sleep_unless_stopped(wait, stop_);
  }

  StateStore& store_;
  Control& control_;
  std::optional<Until> until_;
  std::stop_token stop_;
  World world_;
  RetryPolicy retry_;
  Capture::Options options_;
  bool has_reached_state_ = false;
};

}  // namespace

void stand_by(Monitor& monitor) {
  if (monitor.phase() == Phase::StandingBy) return;
  log::info("another instance is active; standing by");
  monitor.stand_by(true);
}

void run_pipeline(StateStore& store, Monitor& monitor, Control& control, std::optional<Until> until,
                  const std::stop_token& stop) {
  warn_if_unsafe(monitor.config()->unsafe);
  Supervisor{store, monitor, control, until, stop}.run();
}

}  // namespace tidemark
