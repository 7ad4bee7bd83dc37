#include "transform/sink_copy.h"

#include <algorithm>

#include "state/state_store.h"

namespace tidemark {

SinkCopy open_copy(const Config& config, const SourceSchema& schema, const SinkConfig& sink,
                   TableId table, const std::stop_token& stop) {
  const Table& source = *schema.tables[table].shape;
  SinkCopy copy{.shape = plan_shape(sink.shape, source, source)};
  const ShapePlan& plan = copy.shape;
  const auto rename = sink.rename.find(source.name);
  copy.rows = sink.sink->read_back(
      {.pipeline = config.name,
       .database = schema.database,
       .source = schema.id,
       .shared = sink.shared,
       .scratch_dir = config.source.spill_dir,
       .memory_budget = config.memory_budget,
       .notes = StateStore::peek_notes(config, sink.name, stop),
       .stop = stop},
      {plan.shaped, rename == sink.rename.end() ? std::nullopt : std::optional{rename->second}});
  const auto is_same_column = [&](std::size_t shaped, std::size_t column) {
    return plan.shaped == plan.source ||
           (plan.origins[shaped].column == column && !plan.origins[shaped].mask);
  };
  copy.has_source_keys = copy.rows && copy.rows->tells_keys() && !source.key.empty() &&
                         std::ranges::equal(plan.shaped->key, source.key, is_same_column);
  return copy;
}

}  // namespace tidemark
