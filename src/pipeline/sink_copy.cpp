#include "pipeline/sink_copy.h"

#include <algorithm>

namespace tidemark {

SinkCopy open_copy(const Config& config, const SourceSchema& schema, const SinkConfig& sink,
                   TableId table, const std::stop_token& stop) {
  const Table& source = *schema.tables[table].shape;
  SinkCopy copy{.shape = plan_shape(sink.shape, source, source)};
  const ShapePlan& plan = copy.shape;
  const auto rename = sink.rename.find(source.name);
  copy.rows = sink.sink->read_back(
      {.pipeline = config.name, .database = schema.database, .stop = stop},
      {plan.shaped, rename == sink.rename.end() ? std::nullopt : std::optional{rename->second}});
  const auto is_same_column = [&](std::size_t shaped, std::size_t column) {
    return plan.shaped == plan.source ||
           (plan.origins[shaped].column == column && !plan.origins[shaped].mask);
  };
  copy.has_source_keys = copy.rows && copy.rows->tells_keys() && !source.key.empty() &&
                         std::ranges::equal(plan.shaped->key, source.key, is_same_column);
  return copy;
}

std::string key_in_root_order(const Document& document, std::string_view key) {
  std::vector<Value> row(document.shape->columns.size());
  const std::vector<Value> values = unpack(key);
  for (std::size_t i = 0; i < values.size(); ++i) row[document.shape->key[i]] = values[i];
  return pack(row, document.root_key);
}

const Document* document_of(const SourceSchema& schema, TableId table) {
  const auto found = std::ranges::find(schema.documents, table,
                                       [](const Document& document) { return document.shape->id; });
  return found == schema.documents.end() ? nullptr : &*found;
}

}  // namespace tidemark
