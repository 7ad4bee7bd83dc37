#include "transform/sink_view.h"

#include <fmt/core.h>

#include <algorithm>

#include "os/file.h"
#include "transform/outbox_router.h"
#include "state/state_store.h"
#include "pgwire/server_text.h"

namespace tidemark {
namespace {

std::vector<SinkTable> unshaped_tables_for(const SinkConfig& sink,
                                           const std::vector<postgres::SourceTable>& tables) {
  std::vector<SinkTable> chosen;
  for (const postgres::SourceTable& table : tables) {
    const TableName& name = table.shape->name;
    if (table.hidden || (!sink.tables.empty() && !table.shape->is_among(sink.tables))) continue;
    const auto rename = sink.rename.find(name);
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

Shaper make_shaper(const SinkConfig& sink, const std::vector<SinkTable>& tables) {
  std::vector<std::shared_ptr<const Table>> shapes(tables.size());
  std::ranges::transform(tables, shapes.begin(), &SinkTable::shape);
  return Shaper{sink.shape, shapes};
}

void narrow(TableRoute& route, const SinkConfig& sink, const Table& table, bool is_outbox) {
  route.operations = operations_of(sink.shape, table);
  if (is_outbox) route.operations.intersect({Op::Read, Op::Insert});
  route.operations.remove(Op::Loaded);
  if (sink.sink->capabilities().records_loads) route.operations.add(Op::Loaded);
  // The value may have been in a row that was set aside.
  if (sink.dead_letter_file && sink.sink->capabilities().mirrors_tables)
    route.mend_below = Lsn{UINT64_MAX};
  // A load stands in for earlier changes only if it is delivered, and never for events whose rows
  // may have been deleted since.
  if (!route.operations.has(Op::Read)) route.replaced = false;
  if (!route.operations.has(Op::Read) || is_outbox) route.skip_below = {};
}

const OutboxConfig* outbox_for(const Config& config, const SinkConfig& sink) {
  return config.outbox && sink.sink->capabilities().carries_messages ? &*config.outbox : nullptr;
}

bool wants_plain_message(const SinkConfig& sink, std::string_view prefix) {
  const auto matches = [prefix](const NamePattern& pattern) { return pattern.matches(prefix); };
  return (sink.include_messages.empty() || std::ranges::any_of(sink.include_messages, matches)) &&
         std::ranges::none_of(sink.exclude_messages, matches);
}

}  // namespace

std::vector<SinkTable> tables_for(const SinkConfig& sink,
                                  const std::vector<postgres::SourceTable>& tables) {
  std::vector<SinkTable> chosen = unshaped_tables_for(sink, tables);
  Shaper shaper = make_shaper(sink, chosen);
  for (SinkTable& table : chosen) table.shape = shaper.shape_of(*table.shape);
  return chosen;
}

void require_shape_to_match(const SinkConfig& sink, const SourceSchema& schema) {
  if (sink.shape.empty()) return;
  std::vector<std::shared_ptr<const Table>> shapes;
  std::set<Oid> oids;
  for (const SinkTable& table : unshaped_tables_for(sink, schema.tables)) {
    shapes.push_back(table.shape);
    if (!schema.tables[table.shape->id].is_document()) oids.insert(table.shape->oid);
  }
  auto past = schema.columns.past_shapes(oids);
  for (const Document& document : schema.documents) {
    const auto former = std::make_shared<Table>(*document.shape);
    for (const Column& column : document.shape->columns) {
      for (const std::string& name : column.identity.other_names) former->columns.push_back({name});
    }
    if (std::ranges::count(shapes, document.shape) > 0) past.push_back(former);
  }
  require_rules_to_match(sink.shape, shapes, past);
}

SinkContext context_for(const Config& config, const SourceSchema& schema, const SinkConfig& sink,
                        const std::stop_token& stop, const std::optional<State>& state) {
  if (std::ranges::none_of(sink.shape, &ShapeRule::is_borrowed))
    require_shape_to_match(sink, schema);
  const OutboxConfig* const outbox = outbox_for(config, sink);
  SinkContext context{.pipeline = config.name,
                      .database = schema.database,
                      .source = schema.id,
                      .has_outbox = outbox != nullptr,
                      .shared = sink.shared,
                      .has_standbys = config.state_table.has_value(),
                      .scratch_dir = config.source.spill_dir,
                      .memory_budget = config.memory_budget,
                      .require_primary_key = config.unsafe.require_primary_key,
                      .stop = stop};
  for (const postgres::SourceTable& table : schema.tables) {
    if (!table.is_document()) context.source_tables.insert(table.shape->name);
  }
  for (SinkTable& table : tables_for(sink, schema.tables)) {
    const OpSet sent = operations_of(sink.shape, *table.shape);
    if (!sent.has(Op::Update) && !sent.has(Op::Delete) && !sent.has(Op::Truncate))
      context.insert_only_tables.insert(table.shape->id);
    if (!state || !state->sinks.contains(sink.name) ||
        !state->sinks.at(sink.name).tables.contains(table.shape->name))
      context.new_tables.insert(table.shape->id);
    if (outbox != nullptr && outbox->holds(*table.shape)) {
      std::ignore = OutboxRouter{*outbox, {table.shape}};
    } else {
      context.tables.push_back(std::move(table));
    }
  }
  if (!state) return context;
  for (const auto& [name, record] : state->sinks) {
    if (name == sink.name || std::ranges::count(config.sinks, name, &SinkConfig::name) == 0)
      context.earlier_incarnations[name] = record.incarnation;
  }
  return context;
}

SinkFacts facts_of(const Config& config, const SourceSchema& schema, const SinkConfig& sink) {
  SinkFacts facts{.name = sink.name,
                  .capabilities = sink.sink->capabilities(),
                  .wants_messages = sink.messages};
  const OutboxConfig* const outbox = outbox_for(config, sink);
  for (const SinkTable& table : tables_for(sink, schema.tables)) {
    const TableId id = table.shape->id;
    facts.tables.push_back(id);
    if (table.rename) facts.renames[id] = *table.rename;
    facts.rules[id] = digest_of_rules(sink.shape, *schema.tables[id].shape);
    if (outbox != nullptr && outbox->holds(*table.shape)) {
      facts.outboxes.insert(id);
    } else if (sends_every_operation(sink.shape, *table.shape) &&
               config.unsafe.require_primary_key && !table.shape->key.empty() &&
               !schema.tables[id].shape->key.empty()) {
      facts.keyed_tables.insert(id);
    }
  }
  return facts;
}

void blaming_sink(const std::string& name, const std::function<void()>& action) {
  const auto named = [&](std::string_view text) { return fmt::format("sink {}: {}", name, text); };
  try {
    action();
  } catch (const PassingRefusal& error) {
    throw PassingRefusal{named(error.as_mistake().cause()), error.as_mistake().fix(), name};
  } catch (const RetryError& error) {
    throw RetryError{named(error.what()), name};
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

OpenSinks::OpenSinks(const Config& config, const SourceSchema& schema, const std::stop_token& stop,
                     const std::function<void()>& require_lease, const StateStore* store)
    : config_{config}, schema_{schema} {
  const std::optional<State> state = store == nullptr ? std::nullopt : store->load();
  for (const SinkConfig& sink : config.sinks) {
    require_lease();
    blaming_sink(sink.name, [&] {
      SinkContext context = context_for(config, schema, sink, stop, state);
      if (store != nullptr) context.notes = store->notes_of(sink.name);
      SinkFacts& facts = facts_.emplace_back(facts_of(config, schema, sink));
      opened_.emplace_back(sink.sink.get());
      facts.status = sink.sink->open(context);
    });
  }
}

SinkLane OpenSinks::lane(std::size_t index, Route route) const {
  const SinkConfig& sink = config_.sinks[index];
  const OutboxConfig* const outbox = outbox_for(config_, sink);
  for (const TableId id : facts_[index].tables) {
    const Table& table = *schema_.tables[id].shape;
    narrow(route.tables[id], sink, table, outbox != nullptr && outbox->holds(table));
  }
  for (const Document& document : schema_.documents) {
    if (!route.tables[document.shape->id].streamed || !sink.sink->capabilities().records_loads)
      continue;
    for (const auto& link : document.links) route.tables[link.first].moves_position = true;
  }
  route.wants_message = [&sink, outbox, plain = route.messages](std::string_view prefix) {
    return (outbox != nullptr && outbox->message_prefix == prefix) ||
           (plain && wants_plain_message(sink, prefix));
  };
  return {.name = sink.name,
          .sink = sink.sink.get(),
          .route = std::move(route),
          .shaper = make_shaper(sink, unshaped_tables_for(sink, schema_.tables)),
          .may_meet_bad_text = postgres::ServerText::needs_conversion_here(schema_.encoding),
          .outbox = outbox,
          .documents = schema_.documents,
          .dead_letter_file = sink.dead_letter_file,
          .dead_letters = sink.dead_letters};
}

}  // namespace tidemark
