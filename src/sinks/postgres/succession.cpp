#include "sinks/postgres/succession.h"

#include <algorithm>

#include "os/log.h"
#include "sinks/postgres/origin.h"
#include "sinks/postgres/progress.h"

namespace tidemark::replica {

std::optional<std::string> earlier_writer(postgres::Connection& sql,
                                          const ReplicaSettings& settings,
                                          const SinkContext& context, const TargetTables& tables) {
  for (const auto& [sink, id] : context.earlier_incarnations) {
    const auto row =
        Progress::row_to_inherit(sql, settings.progress_table, id, settings.writer(context));
    if (!row) continue;
    const bool wrote_our_tables = std::ranges::any_of(tables.all(), [&](const auto& table) {
      return row->claims.contains(table.second.name.text());
    });
    const bool is_ours = sink == settings.sink_name;
    const bool had_that_name = row->writer.ends_with(fmt::format(" {} {}", context.pipeline, sink));
    // The state follows a sink that is renamed, while its row keeps the old name.
    if (had_that_name ? is_ours || wrote_our_tables : is_ours && wrote_our_tables)
      return row->writer;
  }
  return std::nullopt;
}

void take_over_row(postgres::Connection& sql, const ReplicaSettings& settings,
                   const SinkContext& context, const std::string& earlier) {
  Progress::rename(sql, settings.progress_table, earlier, settings.writer(context));
  try {
    Origin{sql, earlier}.drop(context.stop);
  } catch (const StopError& error) {
    log::warning("{}", error.what());
  }
}

}  // namespace tidemark::replica
