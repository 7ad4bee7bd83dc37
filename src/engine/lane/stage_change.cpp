#include "engine/lane/stage_change.h"

#include "transform/sink_view.h"

namespace tidemark {
namespace {

// The tables whose changes the lane gets, and the tables that its documents read.
std::vector<const SurveyedTable*> tables_in_view(const Stage& stage, const std::string& lane) {
  const SinkConfig* const sink = stage.find_lane(lane);
  std::vector<const SurveyedTable*> tables;
  for (const SurveyedTable& table : stage.survey->tables) {
    if (sink == nullptr || !gets_changes(*sink, table)) continue;
    tables.push_back(&table);
    for (const TableId read : table.reads) tables.push_back(&stage.survey->tables[read]);
  }
  return tables;
}

}  // namespace

bool has_other_settings(const Stage& before, const Stage& now, const std::string& lane) {
  const SinkConfig* const then = before.find_lane(lane);
  const SinkConfig* const sink = now.find_lane(lane);
  return then == nullptr || sink == nullptr || then->digest != sink->digest ||
         before.config->digests.lanes != now.config->digests.lanes;
}

bool has_other_tables(const Stage& before, const Stage& now, const std::string& lane) {
  if (before.survey == now.survey) return false;
  const SinkConfig* const sink = now.find_lane(lane);
  const bool has_partitions = sink != nullptr && sink->sink->capabilities().follows_ddl;
  return before.survey->id.name() != now.survey->id.name() ||
         !std::ranges::equal(tables_in_view(before, lane), tables_in_view(now, lane),
                             [&](const SurveyedTable* a, const SurveyedTable* b) {
                               return is_same_shape(*a->shape, *b->shape) &&
                                      a->query_digest == b->query_digest &&
                                      a->gone_at == b->gone_at &&
                                      (!has_partitions || a->partitions == b->partitions) &&
                                      a->read_obstacles.size() == b->read_obstacles.size();
                             });
}

}  // namespace tidemark
