#include "os/wait.h"

#include <algorithm>

#include "api/client.h"
#include "api/replies.h"
#include "cli/commands/command_support.h"
#include "cli/commands/commands.h"
#include "cli/config_reader.h"
#include "core/text.h"
#include "format/json_members.h"
#include "os/log.h"
#include "os/process.h"
#include "sources/registry.h"

namespace tidemark {
namespace {

void warn_of_left_out(std::string_view reply) {
  const std::string_view tables = raw_member(reply.substr(0, reply.find('\n')), R"("left_out")");
  if (tables.empty()) return;
  for (const std::string_view table : split_json(tables)) {
    log::warning("the wait does not cover {}, which is left out; see `tidemark status`",
                 unquoted_json(table));
  }
}

}  // namespace

bool wait_command(PipelineFlags flags, const WaitFlags& wait) {
  const std::vector<std::string> sinks = take_sink_names(flags);
  return wait_for_sinks(read_state_dir(configure_logs(flags)), sinks, wait);
}

bool wait_for_sinks(const std::filesystem::path& state_dir, const std::vector<std::string>& sinks,
                    const WaitFlags& wait) try {
  if (wait.lsn != "now" && !Lsn::parse(wait.lsn) && !position_includes("", wait.lsn).has_value())
    throw UsageError{"--lsn or --gtid is not a position",
                     "write now, an LSN such as 0/16B3E08, or for MySQL a GTID"};
  const std::optional<Duration> timeout = parse_duration(wait.timeout);
  if (!timeout)
    throw UsageError{"--timeout is not a duration", "write one with its unit, such as 500ms or 5s"};
  const Instant deadline = Clock::now() + *timeout;
  std::string path = "/v1/wait?lsn=" + percent_encode(wait.lsn);
  for (const std::string& sink : sinks) path += "&sink=" + percent_encode(sink);
  for (const std::string& table : wait.tables) path += "&table=" + percent_encode(table);
  api::Client pipeline{state_dir, stop_on_signals()};

  // The pipeline may be restarting, and one request may not wait for as long as we do.
  std::string reason;
  do {
    const Duration left = std::clamp<Duration>(deadline - Clock::now(), {}, api::kLongestTimeout);
    try {
      warn_of_left_out(pipeline.ask(
          {.url = fmt::format("{}&timeout={}ms", path,
                              std::chrono::ceil<std::chrono::milliseconds>(left).count()),
           .timeout = left + std::chrono::seconds{2}}));
      return true;
    } catch (const api::NotRunning& error) {
      reason = error.cause();
    } catch (const api::Refusal& refusal) {
      if (refusal.status() != 504) throw UsageError{refusal.cause(), refusal.fix()};
      reason = refusal.cause();
    }
  } while (Clock::now() < deadline &&
           sleep_unless_stopped(std::chrono::milliseconds{50}, pipeline.stop()));
  log::error("timed out: {}", reason);
  return false;
} catch (const Cancelled&) {
  throw StopError{"interrupted", "run wait again"};
}

}  // namespace tidemark
