#include "verify/cutover.h"

#include <fmt/core.h>

#include "core/text.h"
#include "os/wait.h"
#include "sources/registry.h"
#include "state/side_items.h"
#include "state/state_keeper.h"
#include "state/state_store.h"
#include "transform/sink_view.h"
#include "verify/verify.h"
#include "verify/write_watch.h"

namespace tidemark {
namespace {

// Writes that come less often than this can be told only by their coming during the later steps.
constexpr Duration kQuietTime = std::chrono::seconds{2};

const SinkConfig& database_named(const Config& config, const std::string& name) {
  const SinkConfig& sink = config.sink_named(name);
  if (sink.sink->capabilities().follows_ddl) return sink;
  throw UsageError{fmt::format("sink {} is no database that an application could move to", name),
                   "name a PostgreSQL sink"};
}

void find_writes(const Survey& survey, WriteWatch& watch, const std::stop_token& stop,
                 CutoverReport& report) {
  std::vector<std::string> signs = survey.open_writers(stop);
  try {
    for (const TableName& table : watch.written())
      signs.push_back(table.text() + " has just been written");
  } catch (const TablesOutdated& reason) {
    signs.emplace_back(reason.what());
  }
  if (survey.is_outdated(stop)) signs.emplace_back("a table has just been altered");
  if (signs.empty()) return;
  report.obstacles.push_back({"writes have not stopped: " + join(signs),
                              "stop all that writes to the source, and run this again"});
}

void find_omissions(const Config& config, const SinkConfig& sink, const Survey& survey,
                    CutoverReport& report) {
  for (const SurveyedTable& table : survey.tables) {
    const Table& shape = *table.shape;
    if (!gets_table(sink, table)) continue;
    if (config.source.filters.contains(shape.name) || !digest_of_rules(sink.shape, shape).empty()) {
      report.obstacles.push_back(
          {fmt::format("the sink has {} filtered or shaped, and not as the application knows it",
                       shape.name.text()),
           "take it out of row_filters, columns and the sink's shape"});
    }
  }
}

void compare_rows(const Config& config, const std::string& sink, const std::stop_token& stop,
                  CutoverReport& report) {
  const VerifyReport verified = verify_copies(config, {.sinks = {sink}}, stop);
  std::uint64_t rows = 0;
  for (const TableVerdict& table : verified.tables) {
    rows += table.rows;
    if (!table.skipped.empty()) {
      report.obstacles.push_back(
          {fmt::format("{} was not compared, because {}", table.table.text(), table.skipped),
           "see `tidemark status`, and run this again"});
    } else if (table.faults() + table.changing > 0 || table.has_others_rows) {
      report.obstacles.push_back(
          {fmt::format("{} has {} missing, {} extra and {} different rows{}", table.table.text(),
                       table.missing, table.extra, table.different + table.changing,
                       table.has_others_rows ? ", and rows of others" : ""),
           fmt::format(
               "run `tidemark verify --repair --sink {}`{}", sink,
               table.has_others_rows ? ", with shared = false to delete the others' rows" : "")});
    }
  }
  for (const TableProblem& problem : verified.unfollowed)
    report.obstacles.push_back({problem.cause, problem.fix});
  if (report.obstacles.empty())
    report.done.push_back(
        fmt::format("compared {} rows of {} tables: equal", rows, verified.tables.size()));
}

}  // namespace

CutoverReport cut_over(const Config& config, const std::string& sink,
                       const std::function<bool()>& catch_up, const std::stop_token& stop) {
  const SinkConfig& chosen = database_named(config, sink);
  const std::unique_ptr<Items> items = peek_items(config, stop);
  if (!read_state(*items)) {
    throw StopError{fmt::format("there is no state in {}", config.state_dir.string()),
                    "run the pipeline first, or give its --state-dir"};
  }
  // A pipeline that is stopped has yet to see the latest migrations.
  catch_up();
  const auto stored = read_state(*items).value_or(StoredState{});
  const std::unique_ptr<Source> source = make_source(std::make_shared<const Config>(config), stop);
  const auto survey = source->preview(source_memory(stored.state, *items));
  const std::unique_ptr<SourceProbe> probe = source->probe(stop);
  WriteWatch watch{config, *survey, *probe, stop};
  CutoverReport report;
  if (!sleep_unless_stopped(kQuietTime, stop)) throw Cancelled{};
  find_writes(*survey, watch, stop, report);
  if (report.obstacles.empty() && !catch_up()) {
    report.obstacles.push_back({fmt::format("sink {} has not caught up", sink),
                                "see `tidemark status`, or give a longer --timeout"});
  }
  if (!report.obstacles.empty()) return report;
  find_omissions(config, chosen, *survey, report);
  compare_rows(config, sink, stop, report);
  find_writes(*survey, watch, stop, report);
  if (!report.obstacles.empty()) return report;

  CutoverReport prepared;
  blaming_sink(sink, [&] {
    prepared = chosen.sink->cut_over(context_for(config, *survey, chosen, stored.state, stop),
                                     config.source.exclude_tables);
  });
  prepared.done.insert(prepared.done.begin(), report.done.begin(), report.done.end());
  find_writes(*survey, watch, stop, prepared);
  return prepared;
}

}  // namespace tidemark
