#include "verify/cutover.h"

#include <fmt/core.h>

#include "api/repairs.h"
#include "cli/commands/command_support.h"
#include "cli/commands/commands.h"
#include "core/text.h"
#include "os/process.h"

namespace tidemark {

bool cutover_command(PipelineFlags flags, const std::string& timeout) try {
  if (!parse_duration(timeout))
    throw UsageError{"--timeout is not a duration", "write one with its unit, such as 90s or 10m"};
  std::vector<std::string> names = take_sink_names(flags);
  const Config config = configure(flags);
  if (names.empty() && config.sinks.size() == 1) names.push_back(config.sinks.front().name);
  if (names.size() != 1) throw UsageError{"a cut-over is to one sink", "name it with --sink"};
  const std::stop_token stop = stop_on_signals();
  api::Repairs pipeline{config, stop};
  const auto catch_up = [&] {
    pipeline.have_running();
    return wait_for_sinks(config.state_dir, names, {"now", timeout, {}});
  };
  const CutoverReport report = cut_over(config, names.front(), catch_up, stop);
  std::string text;
  for (const std::string& line : report.done) text += one_line(line) + '\n';
  for (const std::string& line : report.remarks)
    text += fmt::format("not copied: {}\n", one_line(line));
  for (const Problem& obstacle : report.obstacles)
    text += fmt::format("problem: {}\n  Fix: {}\n", one_line(obstacle.cause), obstacle.fix);
  print_all(text +
            (report.obstacles.empty() ? "The application can switch.\n" : "Do not switch yet.\n"));
  return !report.obstacles.empty();
} catch (const Cancelled&) {
  throw StopError{"interrupted", "run cutover again"};
} catch (const RetryError& error) {
  throw StopError{error.what(), "run cutover again"};
}

}  // namespace tidemark
