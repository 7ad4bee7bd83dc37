#include "verify/verify.h"

#include <algorithm>

#include "os/log.h"
#include "os/wait.h"
#include "status/verdicts.h"
#include "transform/sink_view.h"
#include "state/state_store.h"
#include "sources/postgres/catalog/table_facts.h"
#include "verify/comparison.h"
#include "verify/repair.h"

namespace tidemark {
namespace {

namespace fs = std::filesystem;

State stored_state(const Config& config, const std::stop_token& stop) {
  auto stored = StateStore::peek(config, stop);
  if (stored) return std::move(stored->state);
  throw StopError{fmt::format("there is no state in {}", config.state_dir.string()),
                  "run the pipeline first, or give its --state-dir"};
}

std::optional<TableRecord> record_of(const State& state, const SinkConfig& sink,
                                     const Table& table) {
  if (!state.sinks.contains(sink.name)) return std::nullopt;
  const auto& records = state.sinks.at(sink.name).tables;
  return records.contains(table.name) ? std::optional{records.at(table.name)} : std::nullopt;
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

// Empty if there is none.
std::string obstacle(const SinkConfig& sink, const Table& table,
                     const std::optional<TableRecord>& record) {
  if (!sends_every_operation(sink.shape, table)) return "not all its operations are sent";
  if (!record || record->left_out) return "the pipeline has not sent it yet";
  return record->load_due || record->backfill ? "it is being loaded" : "";
}

void require_known_names(const Config& config, const SourceSchema& schema,
                         const VerifyOptions& options) {
  for (const std::string& name : options.sinks) {
    if (std::ranges::count(config.sinks, name, &SinkConfig::name) > 0) continue;
    throw UsageError{fmt::format("there is no sink named {}", name),
                     "give the NAME of a [sinks.NAME] section"};
  }
  for (const TablePattern& pattern : options.tables) {
    if (std::ranges::any_of(schema.tables,
                            [&](const auto& table) { return table.shape->is_among({pattern}); }))
      continue;
    throw UsageError{fmt::format("{} matches none of the pipeline's tables", pattern.text()),
                     "correct --table"};
  }
}

SourceSchema read_published_schema(const Config& config, const std::stop_token& stop) {
  SourceSetup setup{config, stop};
  if (!setup.is_published()) {
    throw StopError{fmt::format("publication {} is missing, or lacks some of the tables",
                                config.source.publication),
                    "run the pipeline first"};
  }
  return setup.describe();
}

TableVerdict verify_table(const Config& config, SourceSchema& schema, std::size_t sink, TableId id,
                          const VerifyOptions& options, const std::function<bool()>& tables_changed,
                          const std::stop_token& stop) {
  const Table& table = *schema.tables[id].shape;
  const TableVerdict blank{.sink = config.sinks[sink].name, .table = table.name};
  TableVerdict verdict = blank;
  SinkCopy copy = open_copy(config, schema, config.sinks[sink], id, stop);
  const State state = stored_state(config, stop);
  const std::optional<TableRecord> before = record_of(state, config.sinks[sink], table);
  if (before) verdict.version = before->version(state.epoch);
  verdict.skipped =
      copy.rows ? obstacle(config.sinks[sink], table, before) : "this sink cannot be read back";
  if (!verdict.skipped.empty()) return verdict;
  Repair repair{config, verdict.sink, table};
  Comparison{config, schema, sink, id, std::move(copy), stop}.run(verdict, [&](const auto& key) {
    if (options.repair) repair.add(key);
  });
  // Neither a load nor DDL shows in the stream, so they would pass for faults.
  if (record_of(stored_state(config, stop), config.sinks[sink], table) != before ||
      (verdict.faults() > 0 && tables_changed())) {
    verdict = blank;
    verdict.skipped = "it was loaded or altered meanwhile";
  } else if (verdict.has_others_rows && before->drift_left_rows) {
    // A verdict would take the place of the drift in the status.
    verdict = blank;
    verdict.skipped =
        "it has drifted, and in a shared destination the rows left over cannot be told from "
        "others'";
  } else if (options.repair && verdict.faults() > 0 && verdict.shared && repair.needs_load()) {
    log::warning("sink {}: not repaired: {}", verdict.sink,
                 shared_destination(table.name, config.sinks[sink].sink->destination(),
                                    "some have no key to mend them by")
                     .what());
  } else if (options.repair && verdict.faults() > 0) {
    options.repair(repair);
    // The sink may have refused the rows again.
    const TableVerdict after = verify_table(config, schema, sink, id, {}, tables_changed, stop);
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

}  // namespace

VerifyReport verify_copies(const Config& config, const VerifyOptions& options,
                           const std::stop_token& stop) {
  SourceSchema schema = read_published_schema(config, stop);
  const auto connect = [&] {
    return postgres::Connection{config.source.endpoint, postgres::Connection::Mode::Sql, stop};
  };
  const TableChangeCheck changed = [&] {
    auto sql = connect();
    return notice_changes(sql, config, schema);
  }();
  const auto tables_changed = [&] {
    auto sql = connect();
    return changed(sql);
  };
  require_known_names(config, schema, options);
  // To say at once if there is none.
  stored_state(config, stop);
  make_directories(config.source.spill_dir);
  VerifyReport report{wall_clock_now()};

  for (std::size_t sink = 0; sink < config.sinks.size(); ++sink) {
    const std::string& name = config.sinks[sink].name;
    if (!options.sinks.empty() && std::ranges::count(options.sinks, name) == 0) continue;
    blaming_sink(name, [&] {
      for (const SinkTable& table : tables_for(config.sinks[sink], schema.tables)) {
        if (!options.tables.empty() && !table.shape->is_among(options.tables)) continue;
        report.tables.push_back(
            verify_table(config, schema, sink, table.shape->id, options, tables_changed, stop));
      }
    });
  }
  leave_verdicts(config, report);
  return report;
}

std::jthread verify_on_schedule(const Config& config, Monitor& monitor,
                                std::function<void(Repair&, const std::stop_token&)> repair) {
  if (!config.verify.every) return {};
  return std::jthread{[&config, &monitor, repair = std::move(repair),
                       every = *config.verify.every](const std::stop_token& stop) {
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
        const VerifyReport report = verify_copies(config, options, stop);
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
