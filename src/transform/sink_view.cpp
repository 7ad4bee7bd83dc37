#include "transform/sink_view.h"

#include <fmt/core.h>

#include <algorithm>

#include "os/file.h"
#include "transform/excluded_columns.h"
#include "transform/money_check.h"
#include "transform/outbox_router.h"
#include "transform/rule_checks.h"
#include "transform/suspected_copies.h"
#include "transform/unheld_tables.h"

namespace tidemark {
namespace {

std::shared_ptr<const Table> with_columns_of_originals(const Table& table) {
  const auto wider = std::make_shared<Table>(table);
  for (const Original& original : table.originals) {
    for (const auto& [name, other_names] : original.column_names) wider->columns.push_back({name});
  }
  return wider;
}

bool is_listed_for(const SinkConfig& sink, const SurveyedTable& table) {
  return !table.is_for_no_sink && (sink.tables.empty() || table.shape->is_among(sink.tables));
}

bool is_sent_to(const SinkConfig& sink, const SurveyedTable& table) {
  return is_listed_for(sink, table) && !sink.unheld.contains(table.shape->name) &&
         !inherited_obstacle(sink, *table.shape);
}

// The sink's settings may go on naming a table that is gone.
std::vector<SinkTable> listed_tables(const SinkConfig& sink, const Survey& survey) {
  std::vector<SinkTable> chosen;
  for (const SurveyedTable& table : survey.tables) {
    if (!is_listed_for(sink, table)) continue;
    const auto rename = sink.rename.find(table.shape->name);
    chosen.push_back(
        {table.shape, rename == sink.rename.end() ? std::nullopt : std::optional{rename->second}});
  }

  for (const TablePattern& pattern : sink.tables) {
    if (std::ranges::any_of(chosen,
                            [&](const SinkTable& t) { return t.shape->is_among({pattern}); }))
      continue;
    throw UsageError{fmt::format("{} matches none of the source's tables", pattern.text()),
                     "add it to tables under [source], or remove it from the sink"};
  }
  for (const auto& rename : sink.rename) {
    if (std::ranges::any_of(chosen,
                            [&](const SinkTable& t) { return t.shape->name == rename.first; }))
      continue;
    throw UsageError{
        fmt::format("rename lists {}, which this sink does not get", rename.first.text()),
        "correct the name, or remove it"};
  }
  return chosen;
}

std::vector<SinkTable> unshaped_tables_for(const SinkConfig& sink, const Survey& survey) {
  std::vector<SinkTable> chosen = listed_tables(sink, survey);
  std::erase_if(chosen, [&](const SinkTable& table) {
    return !gets_changes(sink, survey.tables[table.shape->id]);
  });
  return chosen;
}

void add_recorded_tables(const SinkConfig& sink, const SinkRecord& record, SinkContext& context) {
  for (const auto& [name, copy] : record.tables) {
    context.recorded_tables.insert(name);
    if (!copy.was_renamed || std::ranges::count(context.tables, name, [](const SinkTable& t) {
                               return t.shape->name;
                             }) > 0)
      continue;
    const auto former = std::make_shared<Table>();
    former->name = name;
    const auto rename = sink.rename.find(name);
    context.renamed_away.push_back(
        {former, rename == sink.rename.end() ? std::nullopt : std::optional{rename->second}});
  }
}

void require_outboxes_unfiltered(const OutboxConfig& outbox, const SinkConfig& sink,
                                 const Survey& survey) {
  for (const SurveyedTable& table : survey.tables) {
    if (gets_changes(sink, table) && outbox.holds(*table.shape))
      require_no_chance_filter(sink, *table.shape);
  }
}

// An outbox's updates are not sent, and a document is always read whole.
void require_log_to_judge_updates(const OutboxConfig* outbox, const SinkConfig& sink,
                                  const Survey& survey) {
  if (sink.sink->capabilities().mirrors_tables) return;
  for (const SurveyedTable& table : survey.tables) {
    if (gets_table(sink, table) && !table.is_document() &&
        (outbox == nullptr || !outbox->holds(*table.shape)))
      require_updates_to_be_judgeable(sink, *table.shape);
  }
}

bool wants_plain_message(const SinkConfig& sink, std::string_view prefix) {
  const auto matches = [prefix](const NamePattern& pattern) { return pattern.matches(prefix); };
  return (sink.include_messages.empty() || std::ranges::any_of(sink.include_messages, matches)) &&
         std::ranges::none_of(sink.exclude_messages, matches);
}

// Borrowed rules are checked for the sink that owns them.
void require_own_rules_to_work(const OutboxConfig* outbox, const SinkConfig& sink,
                               const Survey& survey) {
  if (std::ranges::any_of(sink.shape, &ShapeRule::is_borrowed)) return;
  if (outbox != nullptr) require_outboxes_unfiltered(*outbox, sink, survey);
  require_shape_to_match(sink, survey);
  require_log_to_judge_updates(outbox, sink, survey);
}

}  // namespace

bool gets_table(const SinkConfig& sink, const SurveyedTable& table) {
  return !table.gone_at && is_sent_to(sink, table);
}

bool gets_changes(const SinkConfig& sink, const SurveyedTable& table) {
  return is_sent_to(sink, table) && (!table.gone_at || (table.gone_at > Lsn{} && sink.sink &&
                                                        !sink.sink->capabilities().mirrors_tables));
}

Shaper shaper_for(const SinkConfig& sink, const Survey& survey) {
  const std::vector<SinkTable> tables = unshaped_tables_for(sink, survey);
  std::vector<std::shared_ptr<const Table>> shapes(tables.size());
  std::ranges::transform(tables, shapes.begin(), &SinkTable::shape);
  return Shaper{sink.shape, shapes};
}

std::vector<SinkTable> tables_for(const SinkConfig& sink, const Survey& survey) {
  std::vector<SinkTable> chosen = unshaped_tables_for(sink, survey);
  Shaper shaper = shaper_for(sink, survey);
  for (SinkTable& table : chosen) table.shape = shaper.shape_of(*table.shape);
  return chosen;
}

const OutboxConfig* outbox_for(const Config& config, const SinkConfig& sink) {
  return config.outbox && sink.sink->capabilities().carries_messages ? &*config.outbox : nullptr;
}

bool gets_by_key(const Config& config, const SinkConfig& sink, const SurveyedTable& table) {
  const Table& shape = *table.shape;
  const OutboxConfig* const outbox = outbox_for(config, sink);
  return (outbox == nullptr || !outbox->holds(shape)) && config.unsafe.require_primary_key &&
         !shape.key.empty() && sends_every_operation(sink.shape, shape) &&
         !plan_shape(sink.shape, shape, shape).shaped->key.empty();
}

void require_shape_to_match(const SinkConfig& sink, const Survey& survey) {
  if (sink.shape.empty()) return;
  std::vector<std::shared_ptr<const Table>> shapes;
  std::set<TableId> ids;
  for (const SinkTable& table : listed_tables(sink, survey)) {
    shapes.push_back(table.shape);
    ids.insert(table.shape->id);
  }
  auto past = survey.past_shapes(ids);
  for (const TableId id : ids) {
    const Table& document = *survey.tables[id].shape;
    if (!survey.tables[id].is_document()) continue;
    const auto former = std::make_shared<Table>(document);
    for (const Column& column : document.columns) {
      for (const std::string& name : column.identity.other_names) former->columns.push_back({name});
    }
    past.push_back(former);
  }
  for (const auto& shape : shapes) {
    if (!shape->originals.empty()) past.push_back(with_columns_of_originals(*shape));
  }
  require_rules_to_match(sink.shape, shapes, past);
  std::vector<const SurveyedTable*> tables;
  tables.reserve(ids.size());
  for (const TableId id : ids) {
    if (is_sent_to(sink, survey.tables[id])) tables.push_back(&survey.tables[id]);
  }
  require_rules_to_work(sink, tables);
  for (const SurveyedTable* const table : tables) require_no_generated_leak(sink, survey, *table);
}

SinkContext context_for(const Config& config, const Survey& survey, const SinkConfig& sink,
                        const State& state, const std::stop_token& stop) {
  const OutboxConfig* const outbox = outbox_for(config, sink);
  require_own_rules_to_work(outbox, sink, survey);
  SinkContext context{.pipeline = config.name,
                      .database = survey.database,
                      .source = survey.id,
                      .dialect = survey.dialect,
                      .optional_tables = optional_tables(config, sink, survey),
                      .has_outbox = outbox != nullptr,
                      .shared = sink.shared,
                      .has_standbys = config.state_table.has_value(),
                      .scratch_dir = config.source.spill_dir,
                      .memory_budget = config.memory_budget,
                      .require_primary_key = config.unsafe.require_primary_key,
                      .stop = stop};
  context.definitions = [source = survey.shared_from_this(), stop](Definitions::Scope scope) {
    return source->definitions(scope, stop);
  };
  for (const SurveyedTable& table : survey.tables) {
    if (!table.is_document()) context.source_tables.insert(table.shape->name);
  }
  for (SinkTable& table : tables_for(sink, survey)) {
    const Table& source = *survey.tables[table.shape->id].shape;
    const OpSet sent = operations_of(sink.shape, *table.shape);
    if (!sent.has(Op::Update) && !sent.has(Op::Delete) && !sent.has(Op::Truncate))
      context.insert_only_tables.insert(source.id);
    const CopyRecord* const copy = state.find_copy(sink.name, source.name);
    if (copy == nullptr || copy->is_untouched()) context.new_tables.insert(source.id);
    if (copy != nullptr && !copy->rebuild.empty()) context.rebuilds.insert(source.id);
    if (outbox != nullptr && outbox->holds(*table.shape)) {
      std::ignore = OutboxRouter{*outbox, {table.shape}};
    } else {
      require_true_amounts(sink, survey, survey.tables[source.id]);
      table.excluded = excluded_columns(sink.shape, source);
      table.hidings = hidings_of(sink.shape, source);
      context.tables.push_back(std::move(table));
    }
  }
  for (const auto& [name, record] : state.sinks) {
    if (name == sink.name) add_recorded_tables(sink, record, context);
    if (record.lane.epoch && (name == sink.name || config.find_sink(name) == nullptr))
      context.earlier_incarnations[name] = record.lane.incarnation;
  }
  return context;
}

Route route_for(const Config& config, const Survey& survey, const SinkConfig& sink) {
  const SinkCapabilities can = sink.sink->capabilities();
  const OutboxConfig* const outbox = outbox_for(config, sink);
  Route route{.tables = std::vector<TableRoute>(survey.tables.size()),
              .messages = sink.messages && can.carries_messages};
  for (const SurveyedTable& table : survey.tables) {
    if (!gets_changes(sink, table)) continue;
    TableRoute& entry = route.tables[table.shape->id];
    entry.streamed = true;
    entry.operations = operations_of(sink.shape, *table.shape);
    const bool is_outbox = outbox != nullptr && outbox->holds(*table.shape);
    if (is_outbox) entry.operations.intersect({Op::Read, Op::Insert});
    entry.operations.remove(Op::Loaded);
    // A sink knows an outbox only by its events, so it records no load of one.
    if (!can.records_loads || is_outbox) continue;
    entry.operations.add(Op::Loaded);
    for (const TableId read : table.reads) route.tables[read].moves_position = true;
  }
  route.wants_message = [&sink, outbox, plain = route.messages](std::string_view prefix) {
    return (outbox != nullptr && outbox->message_prefix == prefix) ||
           (plain && wants_plain_message(sink, prefix));
  };
  return route;
}

void blaming_sink(const std::string& name, const std::function<void()>& action) {
  const auto named = [&](std::string_view text) { return fmt::format("sink {}: {}", name, text); };
  try {
    action();
  } catch (const PassingRefusal& error) {
    throw PassingRefusal{named(error.as_mistake().cause()), error.as_mistake().fix()};
  } catch (const RetryError& error) {
    throw RetryError{named(error.what())};
  } catch (const DirectoryInUse& error) {
    throw DirectoryInUse{named(error.cause()), error.fix()};
  } catch (const GapError& error) {
    throw GapError{named(error.explanation())};
  } catch (const UsageError& error) {
    throw UsageError{named(error.cause()), error.fix()};
  } catch (const StopError& error) {
    throw StopError{named(error.cause()), error.fix()};
  }
}

}  // namespace tidemark
