#include <fmt/core.h>

#include "api/service.h"
#include "cli/commands/command_support.h"
#include "cli/commands/commands.h"
#include "cli/config_origin.h"
#include "cli/config_reader.h"
#include "cli/pipeline_home.h"
#include "os/process.h"

namespace tidemark {
namespace {

std::optional<Until> parse_until(const std::optional<std::string>& text) {
  if (!text) return std::nullopt;
  if (*text == "now") return Until{};
  if (const auto lsn = Lsn::parse(*text)) return Until{lsn};
  throw UsageError{fmt::format("--until: '{}' is not a position", *text),
                   "write now, or an LSN such as 0/16B3E08"};
}

}  // namespace

void run_command(PipelineFlags flags, const std::optional<std::string>& until) {
  const Setting settings = configure_logs_and_home(flags);
  const Config config = read_config(settings);
  const std::optional<Until> end = parse_until(until);
  record_pipeline_home(flags, settings);
  CommandLineOrigin origin{std::move(flags), settings};
  api::run_service(config, origin, end, stop_on_signals());
}

}  // namespace tidemark
