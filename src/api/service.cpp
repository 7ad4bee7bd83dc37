#include "api/service.h"

#include <systemd/sd-daemon.h>

#include <utility>

#include "api/repairs.h"
#include "api/server.h"
#include "os/log.h"
#include "status/assessment.h"
#include "status/file_watch.h"
#include "status/history.h"
#include "tools/path_check.h"
#include "verify/verify.h"

namespace tidemark::api {
namespace {

using namespace std::chrono_literals;

// Ready means started, and not healthy: a unit that waits for a sink must not time out.
void notify_systemd(Monitor& monitor, const std::stop_token& stop) {
  std::uint64_t watchdog_us = 0;
  const bool has_watchdog = sd_watchdog_enabled(0, &watchdog_us) > 0;
  Phase told = Phase::Starting;
  Instant next_ping;
  if (sd_notify(0, "STATUS=starting") <= 0) return;
  while (sleep_unless_stopped(100ms, stop)) {
    const Instant now = Clock::now();
    if (const Phase phase = monitor.phase(); std::exchange(told, phase) != phase) {
      sd_notify(0, fmt::format("READY=1\nSTATUS={}", phase_name(phase)).c_str());
    }
    if (has_watchdog && now >= next_ping &&
        monitor.with_status([now](const Status& status) { return is_alive(status, now); })) {
      sd_notify(0, "WATCHDOG=1");
      next_ping = now + std::chrono::microseconds{watchdog_us / 4};
    }
  }
}

// With the state in a table, an instance that shares our directory is one to wait for.
std::unique_ptr<StateStore> open_store(const Config& config, Monitor& monitor,
                                       const std::stop_token& stop) {
  do {
    try {
      return std::make_unique<StateStore>(config);
    } catch (const DirectoryInUse&) {
      if (!config.state_table) throw;
      stand_by(monitor);
    }
  } while (sleep_unless_stopped(200ms, stop));
  return nullptr;
}

void run_with_socket(const Config& config, Monitor& monitor, Control& control, Verbs& verbs,
                     std::optional<Until> until, const std::stop_token& stop) {
  const std::unique_ptr<StateStore> store = open_store(config, monitor, stop);
  if (!store) return;
  const FileWatch files{monitor};
  HistoryKeeper history{monitor};
  const Server server{monitor, verbs, control};
  try {
    run_pipeline(*store, monitor, control, until, stop);
  } catch (const StopError& error) {
    history.record_end({wall_clock_now(), std::string{error.cause()}, std::string{error.fix()}});
    throw;
  } catch (const std::exception& error) {
    history.record_end(
        {wall_clock_now(), error.what(), "remove that cause, and start `tidemark run` again"});
    throw;
  }
  history.record_end({wall_clock_now(), stop.stop_requested() ? "it was told to stop"
                                                              : "it reached its --until position"});
}

}  // namespace

void run_service(const Config& config, ConfigOrigin& origin, std::optional<Until> until,
                 const std::stop_token& stop) {
  Monitor monitor{std::make_shared<const Config>(config)};
  const std::stop_callback tell_of_stop{stop, [] { sd_notify(0, "STOPPING=1"); }};
  const std::jthread notifier{
      [&monitor](const std::stop_token& done) { notify_systemd(monitor, done); }};
  Control control;
  Verbs verbs{control, monitor, &origin, stop};
  std::optional<Server> server;
  if (config.api.listen) server.emplace(monitor, verbs, *config.api.listen);
  const std::jthread verifier =
      verify_on_schedule(monitor, [&config](Repair& repair, const std::stop_token& done) {
        Client pipeline{config.state_dir, done};
        have_repaired(pipeline, repair);
      });
  const std::jthread path_checker = check_json_paths_in_background(monitor);
  run_with_socket(config, monitor, control, verbs, until, stop);
}

void run_unannounced(const Config& config, const std::stop_token& stop) {
  Monitor monitor{std::make_shared<const Config>(config)};
  Control control;
  Verbs verbs{control, monitor, nullptr, stop};
  run_with_socket(config, monitor, control, verbs, std::nullopt, stop);
}

}  // namespace tidemark::api
