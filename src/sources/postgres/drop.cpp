#include "os/log.h"
#include "sources/postgres/catalog/table_choice.h"
#include "sources/postgres/commands.h"

namespace tidemark::postgres {
namespace {

// A pipeline is often dropped because its tables are gone, so those that are left must do.
std::shared_ptr<const Survey> remaining_tables(const Config& whole, const SourceMemory& memory,
                                               Connection& sql, const std::stop_token& stop) {
  const auto succeeds = [](const std::function<void()>& step) {
    try {
      step();
      return true;
    } catch (const StopError&) {
      return false;
    }
  };
  const auto config = std::make_shared<Config>(whole);
  SourceSchema none{.catalog = Catalog{sql},
                    .database = sql.query("SELECT current_database()").front().text(0),
                    .id = database_id(sql)};
  const auto gone = std::erase_if(config->source.tables, [&](const TablePattern& pattern) {
    return !succeeds([&] { choose_tables(none.catalog, {pattern}); });
  });
  std::shared_ptr<const Survey> survey;
  if (gone == 0 || !config->source.tables.empty())
    succeeds([&] { survey = preview(config, memory, stop, succeeds); });
  return survey ? survey
                : std::make_shared<PostgresSurvey>(config, std::move(none), sql, SourceMemory{});
}

}  // namespace

// Deleting the state of a slot that lives elsewhere would leave that slot to fill a disk unnoticed.
void require_same_slot(const Config& config, const SourceMemory& memory,
                       const std::stop_token& stop) {
  const auto record = StreamRecord::of(memory);
  if (!record) return;
  Connection sql{config.source.endpoint, Connection::Mode::Sql, stop};
  Connection replication = open_replication(config.source.endpoint, sql, stop);
  if (record->server == identify(replication) && record->slot == config.source.slot) return;
  throw StopError{
      fmt::format("the state in {} belongs to slot {} of system {}, database OID {}, which is not "
                  "what the config names",
                  config.state_dir.string(), record->slot, record->server.system_id,
                  record->server.database),
      "name that server and slot, or add --force if that slot is gone"};
}

bool drop(const Config& config, const SourceMemory& memory, const Source::DropRequest& request,
          const std::stop_token& stop) {
  const SourceConfig& source = config.source;
  Connection sql{source.endpoint, Connection::Mode::Sql, stop};
  const std::string_view verb = request.dry_run ? "would remove" : "removed";
  // The slot goes first, so that stopping half-way leaves an honest gap.
  if (find_unused_slot(sql, source.slot, stop)) {
    if (!request.dry_run) drop_slot(sql, source.slot);
    log::info("{} slot {}", verb, source.slot);
  } else {
    log::info("there is no slot {}", source.slot);
  }
  if (!request.dry_run) request.release_sinks(*remaining_tables(config, memory, sql, stop));
  if (const auto publication = find_publication(sql, source.publication)) {
    if (is_owned_by(*publication, source.slot)) {
      if (!request.dry_run) drop_publication(sql, source.publication);
      log::info("{} publication {}", verb, source.publication);
    } else {
      log::info(
          "leaving publication {}, which this pipeline did not make; to remove it: DROP "
          "PUBLICATION {};",
          source.publication, quote_identifier(source.publication));
    }
  }
  // The rules in the config may go on naming what has been renamed.
  return knows_of_renames(memory.notes);
}

}  // namespace tidemark::postgres
