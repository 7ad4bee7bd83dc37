#include "tools/removal_check.h"

#include "os/log.h"
#include "os/spool.h"
#include "transform/sink_copy.h"

namespace tidemark {
namespace {

bool holds_rows_that_source_lacks(const Config& config, const Survey& survey, TableId id,
                                  TableCopy& copy, const std::stop_token& stop) {
  constexpr std::size_t kPageSize = 2000;
  // The keys may need room on disk, and only `run` makes the directory.
  if (!std::filesystem::exists(config.source.spill_dir)) return false;
  const SurveyedTable& table = survey.tables[id];
  Spool held{config.source.spill_dir};
  copy.scan([&](std::string_view key, Row) {
    if (is_key(key)) held.add(key_in_lookup_order(table, key));
  });
  const std::unique_ptr<TableReader> reader = survey.reader(id, stop);
  for (auto key = held.next(); key;) {
    std::vector<std::string> page;
    for (; key && page.size() < kPageSize; key = held.next()) page.emplace_back(*key);
    std::set<std::string> absent{page.begin(), page.end()};
    // A read gives no view if the table was rewritten meanwhile, and may then have missed rows.
    while (!reader->read_keys(page, [&](Row row) { absent.erase(pack(row, table.key)); }))
      log::debug("reading keys of {} again", table.shape->name.text());
    if (!absent.empty()) return true;
  }
  return false;
}

// Whether the job begins by emptying the table.
bool check_job(const Config& config, const Survey& survey, const SinkConfig& sink,
               const Table& table, const CopyJob& job, const SinkContext& context) {
  if (!job.required || job.removal == Removal::None) return false;
  // A load that is not delivered replaces nothing.
  if (job.is_load()) return job.point == Lsn{} && operations_of(sink.shape, table).has(Op::Read);
  const bool is_at_start = job.step == CopyJob::Step::Start;
  if (job.removal == Removal::Truncate) return is_at_start;
  const SinkCopy copy = open_copy(config, survey, sink, table.id, context.notes, context.stop);
  if (!copy.rows || !copy.rows->is_shared()) return is_at_start && !copy.has_source_keys;
  if (copy.has_source_keys &&
      !holds_rows_that_source_lacks(config, survey, table.id, *copy.rows, context.stop))
    return false;
  throw shared_destination(table.name, sink.sink->destination(),
                           "the source has lost rows, and others' cannot be told from them");
}

}  // namespace

void check_removals(const Config& config, const Survey& survey, const SinkConfig& sink,
                    const SinkRecord& planned, const SinkContext& context) {
  std::set<TableId> replaced;
  for (const SinkTable& shaped :
       sink.sink->capabilities().mirrors_tables ? context.tables : std::vector<SinkTable>{}) {
    const Table& table = *survey.tables[shaped.shape->id].shape;
    const CopyJob* const job = planned.tables.at(table.name).job();
    if (job != nullptr && check_job(config, survey, sink, table, *job, context))
      replaced.insert(table.id);
  }
  sink.sink->check_start(context, planned.lane.epoch.value_or(Epoch{}), replaced);
}

}  // namespace tidemark
