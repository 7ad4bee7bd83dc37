#include "tools/check.h"

#include <fmt/core.h>

#include "cli/commands/command_support.h"
#include "cli/commands/commands.h"
#include "core/error.h"
#include "core/text.h"
#include "os/process.h"

namespace tidemark {

bool check_command(const PipelineFlags& flags) try {
  const Config config = configure(flags);
  const Findings findings = check_pipeline(config, stop_on_signals());
  std::string text;
  const auto add = [&text](std::string_view kind, const std::vector<Problem>& found) {
    for (const Problem& one : found)
      text += fmt::format("{}: {}\n    fix: {}\n", kind, one_line(one.cause), one_line(one.fix));
    return fmt::format("{} {}{}", found.size(), kind, found.size() == 1 ? "" : "s");
  };
  const std::string problems = add("problem", findings.problems);
  const std::string warnings = add("warning", findings.warnings);
  print_all(fmt::format("{}{}, {}\n", text, problems, warnings));
  return !findings.problems.empty();
} catch (const Cancelled&) {
  throw StopError{"interrupted", "run check again"};
}

}  // namespace tidemark
