#include "api/backfills.h"
#include "api/client.h"
#include "cli/commands/command_support.h"
#include "cli/commands/commands.h"
#include "cli/config_reader.h"
#include "core/name_settings.h"
#include "os/log.h"
#include "os/process.h"

namespace tidemark {

void backfill_command(PipelineFlags flags, const BackfillFlags& backfill) {
  const std::vector<std::string> sinks = take_sink_names(flags);
  if (sinks.size() > 1) throw UsageError{"--sink names several sinks", "name one, or none for all"};
  using Kind = BackfillRequest::Kind;
  const Kind work = backfill.rebuilds ? Kind::Rebuild : Kind::Read;
  Setting table{"", "TABLE", "backfill", backfill.table};
  // A name that no source could have is refused without asking the pipeline.
  table.set_naming({.folds_case = false});
  read_table_name(backfill.table, table);
  api::Client pipeline{read_state_dir(configure_logs(flags)), stop_on_signals()};
  try {
    table.set_naming(api::ask_for_naming(pipeline));
    const BackfillRequest request{.kind = backfill.cancel ? Kind::Cancel : work,
                                  .table = read_table_name(backfill.table, table),
                                  .sink = sinks.empty() ? "" : sinks.front(),
                                  .condition = backfill.condition,
                                  .rate = backfill.rate};
    const std::string id = api::submit_backfill(pipeline, request);
    if (backfill.cancel || backfill.no_wait) return;
    Instant next_line;
    api::wait_for_backfill(pipeline, request, id, [&](const BackfillStatus& status) {
      if (status.ended) {
        log::show_status_line({});
        log::info("{} {} rows of {}", backfill.rebuilds ? "reindexed" : "backfilled",
                  status.figures.rows, request.table.text());
      } else if (log::is_interactive()) {
        log::show_status_line(status.figures.text());
      } else if (Clock::now() >= next_line) {
        log::info("{}", status.figures.text());
        next_line = Clock::now() + std::chrono::seconds{2};
      }
    });
  } catch (const Cancelled&) {
    throw StopError{"interrupted, and any backfill that was begun goes on",
                    "to end it, run this again with --cancel"};
  }
}

}  // namespace tidemark
