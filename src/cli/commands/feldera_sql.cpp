#include <algorithm>

#include "cli/commands/command_support.h"
#include "cli/commands/commands.h"
#include "sinks/feldera/create_table.h"
#include "sinks/registry.h"
#include "sources/registry.h"
#include "state/side_items.h"
#include "state/state_keeper.h"
#include "state/state_store.h"
#include "transform/sink_view.h"

namespace tidemark {

void feldera_sql_command(const PipelineFlags& flags) {
  const Config config = configure(flags);
  const auto feldera = std::ranges::find_if(config.sinks, [](const SinkConfig& sink) {
    return sink_kind(sink.sink->destination()) == "feldera";
  });
  const auto items = peek_items(config, {});
  const auto stored = read_state(*items);
  const auto survey = make_source(std::make_shared<const Config>(config), {})
                          ->preview(source_memory(stored ? stored->state : State{}, *items));
  const std::vector<SinkTable> tables =
      tables_for(feldera == config.sinks.end() ? SinkConfig{} : *feldera, *survey);
  print_all(feldera::create_table_statements(tables));
}

}  // namespace tidemark
