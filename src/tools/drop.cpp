#include "tools/drop.h"

#include <thread>

#include "journal/segments.h"
#include "os/log.h"
#include "os/wait.h"
#include "sources/lookalikes/lookalikes.h"
#include "sources/registry.h"
#include "state/side_items.h"
#include "state/state_keeper.h"
#include "state/state_store.h"
#include "transform/sink_view.h"

namespace tidemark {
namespace {

constexpr Duration kLongestWaitForRelease = std::chrono::seconds{20};

// The texts of the items that outlive the drop, by item name.
using KeptItems = std::map<std::string, std::string>;

State state_if_readable(const Items& items) {
  try {
    if (auto stored = read_state(items)) return std::move(stored->state);
  } catch (const StopError& error) {
    log::warning("{}", error.cause());
  }
  return {};
}

SinkContext remaining_context(const Config& config, const Survey& survey, const SinkConfig& sink,
                              const State& state, const std::stop_token& stop) {
  SinkContext context{.pipeline = config.name,
                      .database = survey.database,
                      .source = survey.id,
                      .shared = sink.shared,
                      .scratch_dir = config.source.spill_dir,
                      .memory_budget = config.memory_budget,
                      .stop = stop};
  for (const SurveyedTable& table : survey.tables) {
    if (!gets_table(sink, table)) continue;
    if (state.find_copy(sink.name, table.shape->name) == nullptr)
      context.new_tables.insert(table.shape->id);
    const auto rename = sink.rename.find(table.shape->name);
    context.tables.push_back(
        {table.shape, rename == sink.rename.end() ? std::nullopt : std::optional{rename->second}});
  }
  try {
    return context_for(config, survey, sink, state, stop);
  } catch (const UsageError&) {
    // The sink's settings name a table that is gone.
    return context;
  }
}

// A sink's failure is only reported, since the slot is what can fill a disk.
void release_sink(const Config& config, const Survey& survey, const SinkConfig& sink,
                  const State& state, Items& items, KeptItems& kept, const std::stop_token& stop) {
  const std::string reserved = sink.sink->reservations();
  std::stop_source impatience;
  const std::stop_callback pass_on{stop, [&] { impatience.request_stop(); }};
  const std::jthread timer{[&](const std::stop_token& done) {
    if (sleep_unless_stopped(kLongestWaitForRelease, done)) impatience.request_stop();
  }};
  std::string failure;
  try {
    SinkContext context = remaining_context(config, survey, sink, state, impatience.get_token());
    context.notes = sink_notes(items, sink);
    context.notes.save = [&](const std::string& text) {
      for (const std::string& name : sink_notes_items(sink)) kept[name] = text;
      log::info("keeping {}, by which sink {} knows its own rows", context.notes.place, sink.name);
    };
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

void clear_journal(const Config& config) {
  for (const std::string& name : local_files().list(config.journal.dir)) {
    if (is_epoch_id(name)) Segments{local_files(), {config.journal.dir / name}}.clear();
  }
  local_files().remove_empty_directory(config.journal.dir);
}

void drop(const Config& config, DropOptions options, const std::stop_token& stop) {
  const std::unique_ptr<Source> source = make_source(std::make_shared<const Config>(config), stop);
  std::optional<StateStore> store;
  if (std::filesystem::exists(config.state_dir) || (config.state_table && !options.dry_run))
    store.emplace(config);
  const std::unique_ptr<Items> items = peek_items(config, stop);
  const State state = state_if_readable(*items);
  SourceMemory memory = source_memory(state, *items);
  // What the source notes from here on is written only as the state is removed.
  std::optional<std::string> new_notes;
  memory.notes.save = [&](const std::string& text) { new_notes = text; };
  memory.notes.load = [&, load = memory.notes.load] { return new_notes ? new_notes : load(); };
  if (!options.force) source->require_same_stream(memory);
  if (store && !options.dry_run && store->try_to_claim(stop) == Claim::Refused)
    throw StopError{"another instance is running this pipeline", "stop every instance first"};

  // The source goes first and the state last, so that stopping half-way leaves an honest gap.
  KeptItems kept;
  const bool keeps_notes =
      source->drop(memory, {options.dry_run, [&](const Survey& survey) {
                              for (const SinkConfig& sink : config.sinks)
                                release_sink(config, survey, sink, state, *items, kept, stop);
                            }});
  for (const SinkConfig& sink : options.dry_run ? config.sinks : std::vector<SinkConfig>{}) {
    if (const std::string reserved = sink.sink->reservations(); !reserved.empty())
      log::info("sink {}: would release {}", sink.name, reserved);
  }
  if (!store && !config.state_table) return;
  if (store && !options.dry_run) {
    if (keeps_notes) {
      kept[kSourceNotesItem] = memory.notes.load().value_or("");
      log::info("keeping {}, by which renamed columns stay hidden", memory.notes.place);
    }
    if (std::string lookalikes = lookalikes_to_keep(memory); !lookalikes.empty()) {
      kept[kKeptLookalikesItem] = std::move(lookalikes);
      log::info("keeping {}, by which copies of tables stay hidden", kKeptLookalikesItem);
    }
    clear_journal(config);
    store->remove_all(kept);
  }
  log::info("{} the state in {}", options.dry_run ? "would remove" : "removed",
            config.state_table ? config.state_table->table.text() : config.state_dir.string());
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
