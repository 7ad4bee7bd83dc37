#include "tools/tail.h"

#include "cli/commands/command_support.h"
#include "cli/commands/commands.h"
#include "config/borrowed_rules.h"
#include "os/process.h"

namespace tidemark {

void tail_command(PipelineFlags flags, bool shows_hidden) {
  std::vector<SinkConfig> hiders;
  flags.sinks.clear();
  if (!shows_hidden) hiders = configure(flags).sinks;
  flags.sinks = {"stdout:"};
  Config config = configure(flags);
  config.sinks.front().shape = borrow_hiding_rules(hiders);
  // The rules may well speak of tables that --table leaves out.
  if (!flags.tables.empty()) hiders.clear();
  tail_changes(config, hiders, stop_on_signals());
}

}  // namespace tidemark
