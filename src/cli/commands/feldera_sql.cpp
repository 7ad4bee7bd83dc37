#include <algorithm>

#include "cli/commands/command_support.h"
#include "cli/commands/commands.h"
#include "transform/sink_view.h"
#include "sinks/feldera/create_table.h"
#include "sinks/registry.h"

namespace tidemark {

void feldera_sql_command(const PipelineFlags& flags) {
  const Config config = configure(flags);
  const auto feldera = std::ranges::find_if(config.sinks, [](const SinkConfig& sink) {
    return sink_kind(sink.sink->destination()) == "feldera";
  });
  const std::vector<SinkTable> tables = tables_for(
      feldera == config.sinks.end() ? SinkConfig{} : *feldera, preview_schema(config, {}).tables);
  print_all(feldera::create_table_statements(tables));
}

}  // namespace tidemark
