#include "sinks/postgres/succession.h"

#include <algorithm>

#include "os/log.h"
#include "sinks/postgres/origin.h"
#include "sinks/postgres/progress.h"

namespace tidemark::replica {

void take_over_earlier_row(postgres::Connection& sql, const ReplicaSettings& settings,
                           const SinkContext& context, const TargetTables& tables) {
  const std::string writer = settings.writer(context);
  for (const auto& [sink, id] : context.earlier_incarnations) {
    const auto row = Progress::row_to_inherit(sql, settings.progress_table, id, writer);
    if (!row || !row->writer.ends_with(fmt::format(" {} {}", context.pipeline, sink))) continue;
    const bool wrote_our_tables = std::ranges::any_of(tables.all(), [&](const auto& table) {
      return row->claims.contains(table.second.name.text());
    });
    if (sink != settings.sink_name && !wrote_our_tables) continue;
    Progress::rename(sql, settings.progress_table, row->writer, writer);
    try {
      Origin{sql, row->writer}.drop(context.stop);
    } catch (const StopError& error) {
      log::warning("{}", error.what());
    }
    return;
  }
}

}  // namespace tidemark::replica
