#include "verify/verify.h"

#include <algorithm>

#include "core/text.h"
#include "engine/monitor/listed_job.h"
#include "os/log.h"
#include "os/wait.h"
#include "sources/registry.h"
#include "state/side_items.h"
#include "state/state_keeper.h"
#include "state/state_store.h"
#include "status/verdicts.h"
#include "transform/sink_view.h"
#include "transform/unheld_tables.h"
#include "verify/comparison.h"
#include "verify/repair.h"

namespace tidemark {
namespace {

namespace fs = std::filesystem;

State stored_state(const Config& config, const Items& items) {
  auto stored = read_state(items);
  if (stored) return std::move(stored->state);
  throw StopError{fmt::format("there is no state in {}", config.state_dir.string()),
                  "run the pipeline first, or give its --state-dir"};
}

std::optional<CopyRecord> record_of(const State& state, const SinkConfig& sink,
                                    const Table& table) {
  const CopyRecord* const record = state.find_copy(sink.name, table.name);
  return record != nullptr ? std::optional{*record} : std::nullopt;
}

void leave_verdicts(const Config& config, const VerifyReport& report) try {
  std::map<CopyName, Verdict> verdicts;
  for (const TableVerdict& table : report.tables) {
    if (!table.skipped.empty()) continue;
    verdicts[{table.sink, table.table}] = {report.time,   table.version, table.rows,
                                           table.missing, table.extra,   table.different,
                                           table.repaired};
  }
  record_verdicts(config.state_dir, std::move(verdicts));
} catch (const StopError& error) {
  log::warning("the pipeline will not learn of this result: {}", error.what());
}

bool has_backlog_in_journal(const SinkConfig& sink, const State& state) {
  const auto found = state.sinks.find(sink.name);
  if (found == state.sinks.end() || !state.released) return false;
  return found->second.lane.cursor.value_or(Lsn::never()) < state.released->offset;
}

// A sink that has just caught up has its cursor saved a moment later.
State settled_state(const Comparison::SourceAccess& with, const SinkConfig& sink,
                    const std::stop_token& stop) {
  const Instant deadline = Clock::now() + std::chrono::seconds{1};
  while (true) {
    State state = stored_state(with.config, with.items);
    if (!has_backlog_in_journal(sink, state) || Clock::now() >= deadline) return state;
    sleep_or_cancel(std::chrono::milliseconds{50}, stop);
  }
}

// Why the sink's copy of the table cannot be compared now. Empty if it can.
std::string obstacle(const SinkConfig& sink, const Table& table, const State& state) {
  const auto record = record_of(state, sink, table);
  if (!sends_every_operation(sink.shape, table)) return "not all its operations are sent";
  if (!record || record->is_left_out()) return "the pipeline has not sent it yet";
  if (!state.sinks.at(sink.name).lane.cursor)
    return "the sink has missed changes, and will be backfilled";
  if (has_backlog_in_journal(sink, state))
    return "the sink is behind, with its changes in the journal";
  return record->job() != nullptr ? "it is being loaded" : "";
}

void require_known_names(const Config& config, const Survey& survey, const VerifyOptions& options) {
  for (const std::string& name : options.sinks) config.require_sink(name);
  for (const TablePattern& pattern : options.tables) {
    if (std::ranges::any_of(survey.tables,
                            [&](const auto& table) { return table.shape->is_among({pattern}); }) ||
        std::ranges::any_of(survey.problems,
                            [&](const auto& problem) { return pattern.matches(problem.table); }))
      continue;
    throw UsageError{fmt::format("{} matches none of the pipeline's tables", pattern.text()),
                     "correct --table"};
  }
}

TableVerdict verify_table(const Comparison::SourceAccess& with, const SinkConfig& sink, TableId id,
                          const VerifyOptions& options, const std::stop_token& stop) {
  const Config& config = with.config;
  const Survey& survey = *with.survey;
  const Table& table = *survey.tables[id].shape;
  const TableVerdict blank{.sink = sink.name, .table = table.name};
  TableVerdict verdict = blank;
  SinkCopy copy = open_copy(config, survey, sink, id, sink_notes(with.items, sink), stop);
  const State state = settled_state(with, sink, stop);
  const std::optional<CopyRecord> before = record_of(state, sink, table);
  if (before) verdict.version = before->version(state.epoch);
  verdict.skipped = copy.rows ? obstacle(sink, table, state) : "this sink cannot be read back";
  if (!verdict.skipped.empty()) return verdict;
  Repair repair{config, verdict.sink, table};
  Comparison{with, sink, id, std::move(copy), stop}.run(verdict, [&](const auto& key) {
    if (options.repair) repair.add(key);
  });
  // Neither a load nor DDL shows in the stream, so they would pass for faults.
  if (record_of(stored_state(config, with.items), sink, table) != before ||
      (verdict.faults() > 0 && survey.is_outdated(stop))) {
    verdict = blank;
    verdict.skipped = "it was loaded or altered meanwhile";
  } else if (verdict.has_others_rows && before->drift_left_rows) {
    // A verdict would take the place of the drift in the status.
    verdict = blank;
    verdict.skipped =
        "it has drifted, and in a shared destination the rows left over cannot be told from "
        "others'";
  } else if (options.repair && verdict.faults() > 0 && verdict.shared && repair.needs_load()) {
    log::warning(
        "sink {}: not repaired: {}", verdict.sink,
        shared_destination(table.name, sink.sink->destination(), "some have no key to mend them by")
            .what());
  } else if (options.repair && verdict.faults() > 0) {
    options.repair(repair);
    // The sink may have refused the rows again.
    const TableVerdict after = verify_table(with, sink, id, {}, stop);
    verdict.repaired = after.skipped.empty() && after.faults() == 0;
    if (after.skipped.empty()) verdict.version = after.version;
    if (!verdict.repaired) {
      log::warning("sink {}: {} is not repaired: {}", verdict.sink, table.name.text(),
                   after.skipped.empty() ? fmt::format("{} rows are still wrong", after.faults())
                                         : after.skipped);
    }
  }
  return verdict;
}

void verify_sink(const Comparison::SourceAccess& with, const SinkConfig& sink,
                 const VerifyOptions& options, const std::stop_token& stop, VerifyReport& report) {
  const std::vector<TableProblem> unheld =
      unheld_problems(sink, stored_state(with.config, with.items));
  for (const SinkTable& table : tables_for(sink, *with.survey)) {
    if (with.survey->tables[table.shape->id].gone_at ||
        !(options.tables.empty() || table.shape->is_among(options.tables)))
      continue;
    const auto problem = std::ranges::find(unheld, table.shape->name, &TableProblem::table);
    if (problem != unheld.end()) {
      report.unfollowed.push_back(*problem);
    } else {
      report.tables.push_back(verify_table(with, sink, table.shape->id, options, stop));
    }
  }
}

}  // namespace

VerifyReport verify_copies(const Config& config, const VerifyOptions& options,
                           const std::stop_token& stop) {
  const std::unique_ptr<Items> items = peek_items(config, stop);
  const std::unique_ptr<Source> source = make_source(std::make_shared<const Config>(config), stop);
  const auto stored = read_state(*items);
  const auto survey = source->preview(source_memory(stored ? stored->state : State{}, *items));
  if (!survey->is_published) {
    throw StopError{fmt::format("publication {} is missing, or lacks some of the tables",
                                config.source.publication),
                    "run the pipeline first"};
  }
  require_known_names(config, *survey, options);
  // Throws at once if there is no state.
  if (!stored) stored_state(config, *items);
  make_directories(config.source.spill_dir);
  const std::unique_ptr<SourceProbe> probe = source->probe(stop);
  const Comparison::SourceAccess with{config, survey, *probe, *items};
  VerifyReport report{wall_clock_now()};
  std::ranges::copy_if(
      survey->problems, std::back_inserter(report.unfollowed), [&](const TableProblem& problem) {
        return !problem.is_followed &&
               (options.tables.empty() || any_matches(options.tables, problem.table));
      });

  for (const SinkConfig& sink : config.sinks) {
    if (!options.sinks.empty() && std::ranges::count(options.sinks, sink.name) == 0) continue;
    blaming_sink(sink.name, [&] { verify_sink(with, sink, options, stop, report); });
  }
  leave_verdicts(config, report);
  return report;
}

VerifyReport verify_as_job(Monitor& monitor, const VerifyOptions& options,
                           const std::stop_token& stop) {
  VerifyReport report;
  const auto table = options.tables.size() == 1 ? options.tables.front().exact() : std::nullopt;
  run_as_job(monitor,
             {.kind = JobKind::Verify,
              .sink = join(options.sinks),
              .table = table ? table->text() : "",
              .detail = options.repair ? "comparing and repairing" : "comparing"},
             [&](JobReport& job) {
               report = verify_copies(*monitor.config(), options, stop);
               std::uint64_t rows = 0;
               for (const TableVerdict& verdict : report.tables) rows += verdict.rows;
               job.rows = rows;
               job.faults = report.unrepaired_rows();
               job.detail = report.summary();
             });
  return report;
}

std::jthread verify_on_schedule(Monitor& monitor,
                                std::function<void(Repair&, const std::stop_token&)> repair) {
  const std::shared_ptr<const Config> first = monitor.config();
  if (!first->verify.every) return {};
  return std::jthread{[first, &monitor, repair = std::move(repair),
                       every = *first->verify.every](const std::stop_token& stop) {
    const Config& config = *first;
    VerifyOptions options;
    if (config.verify.repair) options.repair = [&](Repair& rows) { repair(rows, stop); };

    const fs::path result = config.state_dir / "verify.json";
    // Counted from the last result, so that restarts neither put it off for ever nor repeat it.
    std::error_code missing;
    const auto last = fs::last_write_time(result, missing);
    Duration wait = missing ? std::min<Duration>(every, std::chrono::minutes{10})
                            : every - (fs::file_time_type::clock::now() - last);
    for (; sleep_unless_stopped(
             std::max<Duration>(wait, std::min<Duration>(every, std::chrono::minutes{1})), stop);
         wait = every) {
      if (monitor.phase() == Phase::StandingBy) continue;
      try {
        const VerifyReport report = verify_as_job(monitor, options, stop);
        replace_file(result, report.json());
        const std::string text = report.text();
        for (const std::string_view line : split(text, '\n')) {
          log::write(report.found_faults() ? log::Level::Warning : log::Level::Info,
                     fmt::format("verify: {}", line));
        }
      } catch (const std::exception& error) {
        if (!stop.stop_requested()) log::warning("verify could not finish: {}", error.what());
      }
    }
  }};
}

}  // namespace tidemark
