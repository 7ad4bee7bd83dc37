#include "tools/drop.h"

#include "cli/commands/command_support.h"
#include "cli/commands/commands.h"
#include "os/process.h"

namespace tidemark {

void drop_command(const PipelineFlags& flags, DropOptions options) {
  const Config config = configure(flags);
  drop_pipeline(config, options, stop_on_signals());
}

}  // namespace tidemark
