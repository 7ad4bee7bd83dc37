#include "tools/drop.h"

#include <thread>

#include "os/log.h"
#include "os/wait.h"
#include "transform/sink_view.h"
#include "state/state_store.h"
#include "sources/postgres/server.h"
#include "sources/postgres/catalog/table_choice.h"

namespace tidemark {
namespace {

using namespace postgres;

constexpr Duration kLongestWaitForRelease = std::chrono::seconds{20};

// By sink.
using KeptNotes = std::map<std::string, std::string>;

std::optional<State> state_if_readable(const Config& config, const std::stop_token& stop) {
  try {
    if (auto stored = StateStore::peek(config, stop)) return std::move(stored->state);
  } catch (const StopError& error) {
    log::warning("{}", error.cause());
  }
  return std::nullopt;
}

// Deleting the state of a slot that lives elsewhere would leave that slot to fill a disk unnoticed.
void require_same_slot(const Config& config, const std::optional<State>& state, Connection& sql,
                       const std::stop_token& stop) {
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

// A pipeline is often dropped because its tables are gone, so those that are left must do.
SourceSchema remaining_schema(Config config, Connection& sql, const std::stop_token& stop) {
  const auto succeeds = [](const std::function<void()>& step) {
    try {
      step();
      return true;
    } catch (const StopError&) {
      return false;
    }
  };
  SourceSchema schema{.catalog = Catalog{sql},
                      .database = sql.query("SELECT current_database()").front().text(0),
                      .id = database_id(sql)};
  const auto gone = std::erase_if(config.source.tables, [&](const TablePattern& pattern) {
    return !succeeds([&] { choose_tables(schema.catalog, {pattern}); });
  });
  if (gone == 0 || !config.source.tables.empty())
    succeeds([&] { schema = preview_schema(config, stop, succeeds); });
  return schema;
}

SinkContext remaining_context(const Config& config, const SourceSchema& schema,
                              const SinkConfig& sink, const std::optional<State>& state,
                              const std::stop_token& stop) {
  SinkContext context{.pipeline = config.name,
                      .database = schema.database,
                      .source = schema.id,
                      .shared = sink.shared,
                      .scratch_dir = config.source.spill_dir,
                      .memory_budget = config.memory_budget,
                      .stop = stop};
  for (const SourceTable& table : schema.tables) {
    if (table.hidden || (!sink.tables.empty() && !table.shape->is_among(sink.tables))) continue;
    if (!state || !state->sinks.contains(sink.name) ||
        !state->sinks.at(sink.name).tables.contains(table.shape->name))
      context.new_tables.insert(table.shape->id);
    const auto rename = sink.rename.find(table.shape->name);
    context.tables.push_back(
        {table.shape, rename == sink.rename.end() ? std::nullopt : std::optional{rename->second}});
  }
  try {
    return context_for(config, schema, sink, stop, state);
  } catch (const UsageError&) {
    // The sink's settings name a table that is gone.
    return context;
  }
}

// A sink's failure is only reported, since the slot is what can fill a disk.
void release_sink(const Config& config, const SourceSchema& schema, const SinkConfig& sink,
                  const std::optional<State>& state, KeptNotes& kept, const std::stop_token& stop) {
  const std::string reserved = sink.sink->reservations();
  std::stop_source impatience;
  const std::stop_callback pass_on{stop, [&] { impatience.request_stop(); }};
  const std::jthread timer{[&](const std::stop_token& done) {
    if (sleep_unless_stopped(kLongestWaitForRelease, done)) impatience.request_stop();
  }};
  std::string failure;
  try {
    SinkContext context = remaining_context(config, schema, sink, state, impatience.get_token());
    context.notes = StateStore::peek_notes(config, sink.name, stop);
    context.notes.save = [&](const std::string& text) { kept[sink.name] = text; };
    sink.sink->drop(context);
    if (!reserved.empty()) log::info("sink {}: released {}", sink.name, reserved);
    return;
  } catch (const Cancelled&) {
    if (stop.stop_requested()) throw;
    failure = "no answer in " + duration_text(kLongestWaitForRelease);
  } catch (const StopError& error) {
    failure = error.what();
  } catch (const RetryError& error) {
    failure = error.what();
  }
  log::warning("sink {}: left {} at {}; run drop again once this is mended: {}", sink.name,
               reserved.empty() ? "whatever it reserved" : reserved, sink.sink->destination(),
               failure);
}

KeptNotes release_sinks(const Config& config, DropOptions options,
                        const std::optional<State>& state, Connection& sql,
                        const std::stop_token& stop) {
  if (options.dry_run) {
    for (const SinkConfig& sink : config.sinks) {
      if (const std::string reserved = sink.sink->reservations(); !reserved.empty())
        log::info("sink {}: would release {}", sink.name, reserved);
    }
    return {};
  }
  KeptNotes kept;
  const SourceSchema schema = remaining_schema(config, sql, stop);
  for (const SinkConfig& sink : config.sinks) release_sink(config, schema, sink, state, kept, stop);
  return kept;
}

void drop(const Config& config, DropOptions options, const std::stop_token& stop) {
  const SourceConfig& source = config.source;
  Connection sql{source.endpoint, Connection::Mode::Sql, stop};
  std::optional<StateStore> store;
  if (std::filesystem::exists(config.state_dir) || (config.state_table && !options.dry_run))
    store.emplace(config);
  const std::optional<State> state = state_if_readable(config, stop);
  if (!options.force) require_same_slot(config, state, sql, stop);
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
  const KeptNotes kept = release_sinks(config, options, state, sql, stop);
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
    if (store && !options.dry_run) store->remove(kept);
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
