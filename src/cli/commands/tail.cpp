#include "pipeline/tail.h"

#include "cli/commands/command_support.h"
#include "cli/commands/commands.h"
#include "os/process.h"

namespace tidemark {

void tail_command(PipelineFlags flags) {
  flags.sinks = {"stdout:"};
  const Config config = configure(flags);
  tail_changes(config, stop_on_signals());
}

}  // namespace tidemark
