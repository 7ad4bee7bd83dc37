#include "api/client.h"
#include "api/status_report.h"
#include "cli/commands/command_support.h"
#include "cli/commands/commands.h"
#include "cli/config_reader.h"
#include "os/log.h"
#include "os/process.h"
#include "status/status_at_rest.h"

namespace tidemark {

void status_command(const PipelineFlags& flags, bool json) try {
  const Setting settings = configure_logs(flags);
  api::Client pipeline{read_state_dir(settings), stop_on_signals()};
  std::string status;
  try {
    status = pipeline.ask({.url = "/v1/status", .timeout = std::chrono::seconds{5}});
  } catch (const api::NotRunning& reason) {
    log::info("{}; reading the state and the source instead", reason.cause());
    status = api::status_json(
        status_at_rest(std::make_shared<const Config>(read_config(settings)), pipeline.stop()));
  }
  print_all(json ? status : api::status_text(status));
} catch (const Cancelled&) {
  throw StopError{"interrupted", "run status again"};
}

}  // namespace tidemark
