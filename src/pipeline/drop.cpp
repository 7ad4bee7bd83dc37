#include "pipeline/drop.h"

#include "os/log.h"
#include "pipeline/state/state_store.h"
#include "postgres/server.h"

namespace tidemark {
namespace {

using namespace postgres;

// Deleting the state of a slot that lives elsewhere would leave that slot to fill a disk unnoticed.
void require_same_slot(const Config& config, Connection& sql, const std::stop_token& stop) {
  std::optional<State> state;
  try {
    if (auto stored = StateStore::peek(config, stop)) state = std::move(stored->state);
  } catch (const StopError& error) {
    log::warning("{}", error.cause());
  }
  if (!state) return;
  Connection replication = open_replication(config.source.endpoint, sql, stop);
  if (state->server == identify(replication) && state->slot == config.source.slot) return;
  throw StopError{
      fmt::format("the state in {} belongs to slot {} of system {}, database OID {}, which is not "
                  "what the config names",
                  config.state_dir.string(), state->slot, state->server.system_id,
                  state->server.database),
      "name that server and slot, or add --force if that slot is gone"};
}

void drop(const Config& config, DropOptions options, const std::stop_token& stop) {
  const SourceConfig& source = config.source;
  Connection sql{source.endpoint, Connection::Mode::Sql, stop};
  std::optional<StateStore> store;
  if (std::filesystem::exists(config.state_dir) || (config.state_table && !options.dry_run))
    store.emplace(config);
  if (!options.force) require_same_slot(config, sql, stop);
  if (store && !options.dry_run && store->try_to_claim(stop) == StateTable::Claim::Refused)
    throw StopError{"another instance is running this pipeline", "stop every instance first"};
  const std::string_view verb = options.dry_run ? "would remove" : "removed";

  // The slot goes first and the state last, so that stopping half-way leaves an honest gap.
  if (find_unused_slot(sql, source.slot, stop)) {
    if (!options.dry_run) drop_slot(sql, source.slot);
    log::info("{} slot {}", verb, source.slot);
  } else {
    log::info("there is no slot {}", source.slot);
  }
  if (const auto publication = find_publication(sql, source.publication)) {
    if (is_owned_by(*publication, source.slot)) {
      if (!options.dry_run) drop_publication(sql, source.publication);
      log::info("{} publication {}", verb, source.publication);
    } else {
      log::info(
          "leaving publication {}, which this pipeline did not make; to remove it: DROP "
          "PUBLICATION {};",
          source.publication, quote_identifier(source.publication));
    }
  }
  if (store || config.state_table) {
    if (store && !options.dry_run) store->remove();
    log::info("{} the state in {}", verb,
              config.state_table ? config.state_table->table.text() : config.state_dir.string());
  }
}

}  // namespace

void drop_pipeline(const Config& config, DropOptions options, const std::stop_token& stop) {
  constexpr std::string_view kFix = "run drop again once the source is up and the pipeline stopped";
  try {
    drop(config, options, stop);
  } catch (const Cancelled&) {
    throw StopError{"interrupted", kFix};
  } catch (const RetryError& error) {
    throw StopError{error.what(), kFix};
  }
}

}  // namespace tidemark
