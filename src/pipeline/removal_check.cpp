#include "pipeline/removal_check.h"

#include "os/spool.h"
#include "pipeline/sink_copy.h"
#include "postgres/keyed_reader.h"

namespace tidemark {
namespace {

bool holds_rows_that_source_lacks(const Config& config, const SourceSchema& schema, TableId id,
                                  TableCopy& copy, const std::stop_token& stop) {
  constexpr std::size_t kPageSize = 2000;
  // The keys may need room on disk, and only `run` makes the directory.
  if (!std::filesystem::exists(config.source.spill_dir)) return false;
  const Document* const document = document_of(schema, id);
  Spool held{config.source.spill_dir};
  copy.scan([&](std::string_view key, Row) {
    if (is_key(key))
      held.add(document == nullptr ? std::string{key} : key_in_root_order(*document, key));
  });
  const postgres::SourceTable& table = schema.tables[id];
  postgres::KeyedReader reader{config.source.endpoint, table, stop};
  for (auto key = held.next(); key;) {
    std::vector<std::string> page;
    for (; key && page.size() < kPageSize; key = held.next()) page.emplace_back(*key);
    std::set<std::string> absent{page.begin(), page.end()};
    reader.read_keys(page, [&](Row row) { absent.erase(pack(row, table.scanned().key)); });
    if (!absent.empty()) return true;
  }
  return false;
}

const Backfill* required_backfill(const State& state, const std::string& sink,
                                  const TableName& table) {
  const auto& tables = state.sinks.at(sink).tables;
  const auto record = tables.find(table);
  if (record == tables.end()) return nullptr;
  const std::optional<Backfill>& backfill = record->second.backfill;
  return backfill && backfill->required ? &*backfill : nullptr;
}

}  // namespace

void check_removals(const Config& config, const SourceSchema& schema, const StartPlan& plan,
                    std::size_t sink, const SinkContext& context) {
  const SinkConfig& its = config.sinks[sink];
  if (!its.sink->capabilities().mirrors_tables) {
    its.sink->check_start(context, plan.state.epoch, {});
    return;
  }
  std::set<TableId> replaced;
  for (const PlannedLoad& load : plan.loads) {
    if (load.sink == sink && load.replace && !load.resumes) replaced.insert(load.table);
  }
  for (const SinkTable& table : context.tables) {
    const TableId id = table.shape->id;
    const Backfill* const backfill = required_backfill(plan.state, its.name, table.shape->name);
    if (backfill == nullptr || backfill->removal == Backfill::Removal::None) continue;
    const bool is_at_start = backfill->step == Backfill::Step::Start;
    if (backfill->removal == Backfill::Removal::Truncate) {
      if (is_at_start) replaced.insert(id);
      continue;
    }
    const SinkCopy copy = open_copy(config, schema, its, id, context.stop);
    if (!copy.rows || !copy.rows->is_shared()) {
      if (is_at_start && !copy.has_source_keys) replaced.insert(id);
    } else if (!copy.has_source_keys ||
               holds_rows_that_source_lacks(config, schema, id, *copy.rows, context.stop)) {
      throw shared_destination(table.shape->name, its.sink->destination(),
                               "the source has lost rows, and others' cannot be told from them");
    }
  }
  // A load that is not delivered replaces nothing.
  std::erase_if(replaced, [&](TableId id) {
    return !operations_of(its.shape, *schema.tables[id].shape).has(Op::Read);
  });
  its.sink->check_start(context, plan.state.epoch, replaced);
}

}  // namespace tidemark
