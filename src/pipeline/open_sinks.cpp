#include "pipeline/open_sinks.h"

#include <fmt/core.h>

#include <algorithm>

#include "pipeline/outbox/outbox_router.h"

namespace tidemark {
namespace {

std::vector<SinkTable> unshaped_tables_for(const SinkConfig& sink,
                                           const std::vector<postgres::SourceTable>& tables) {
  std::vector<SinkTable> chosen;
  for (const postgres::SourceTable& table : tables) {
    const TableName& name = table.shape->name;
    if (!sink.tables.empty() && !any_matches(sink.tables, name)) continue;
    const auto rename = sink.rename.find(name);
    chosen.push_back(
        {table.shape, rename == sink.rename.end() ? std::nullopt : std::optional{rename->second}});
  }

  const auto any_chosen = [&](const auto& wanted) {
    return std::ranges::any_of(chosen, wanted, [](const SinkTable& t) { return t.shape->name; });
  };
  for (const TablePattern& pattern : sink.tables) {
    if (any_chosen([&](const TableName& name) { return pattern.matches(name); })) continue;
    throw UsageError{fmt::format("{} matches none of the source's tables", pattern.text()),
                     "add it to tables under [source], or remove it from the sink"};
  }
  for (const auto& rename : sink.rename) {
    if (any_chosen([&](const TableName& name) { return name == rename.first; })) continue;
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

void blaming_sink(const std::string& name, const std::function<void()>& action) {
  const auto named = [&](std::string_view text) { return fmt::format("sink {}: {}", name, text); };
  try {
    action();
  } catch (const RetryError& error) {
    throw RetryError{named(error.what())};
  } catch (const GapError& error) {
    throw GapError{named(error.explanation())};
  } catch (const UsageError& error) {
    throw UsageError{named(error.cause()), error.fix()};
  } catch (const StopError& error) {
    throw StopError{named(error.cause()), error.fix()};
  }
}

OpenSinks::OpenSinks(const Config& config, const SourceSchema& schema, const std::stop_token& stop)
    : config_{config}, schema_{schema} {
  for (const SinkConfig& sink : config.sinks) {
    blaming_sink(sink.name, [&] { facts_.push_back(open(sink, stop)); });
  }
}

const OutboxConfig* OpenSinks::outbox_for(const SinkConfig& sink) const {
  return config_.outbox && sink.sink->capabilities().carries_messages ? &*config_.outbox : nullptr;
}

SinkFacts OpenSinks::open(const SinkConfig& sink, const std::stop_token& stop) {
  SinkFacts facts{.name = sink.name,
                  .capabilities = sink.sink->capabilities(),
                  .wants_messages = sink.messages};
  const OutboxConfig* const outbox = outbox_for(sink);
  SinkContext context{.pipeline = config_.name,
                      .database = schema_.database,
                      .has_outbox = outbox != nullptr,
                      .scratch_dir = config_.source.spill_dir,
                      .memory_budget = config_.memory_budget,
                      .require_primary_key = config_.unsafe.require_primary_key,
                      .stop = stop};
  for (SinkTable& table : tables_for(sink, schema_.tables)) {
    facts.tables.push_back(table.shape->id);
    if (table.rename) facts.renames[table.shape->id] = *table.rename;
    if (outbox != nullptr && outbox->holds(table.shape->name)) {
      OutboxRouter{*outbox}.check(*table.shape);
    } else {
      context.tables.push_back(std::move(table));
    }
  }
  opened_.emplace_back(sink.sink.get());
  facts.status = sink.sink->open(context);
  return facts;
}

SinkLane OpenSinks::lane(std::size_t index, Route route) const {
  const SinkConfig& sink = config_.sinks[index];
  const OutboxConfig* const outbox = outbox_for(sink);
  for (const TableId id : facts_[index].tables) {
    const TableName& name = schema_.tables[id].shape->name;
    OpSet& operations = route.tables[id].operations;
    operations = operations_of(sink.shape, name);
    if (outbox != nullptr && outbox->holds(name)) operations.intersect({Op::Read, Op::Insert});
  }
  route.wants_message = [&sink, outbox, plain = route.messages](std::string_view prefix) {
    return (outbox != nullptr && outbox->message_prefix == prefix) ||
           (plain && wants_plain_message(sink, prefix));
  };
  return {.name = sink.name,
          .sink = sink.sink.get(),
          .route = std::move(route),
          .shaper = make_shaper(sink, unshaped_tables_for(sink, schema_.tables)),
          .outbox = outbox};
}

}  // namespace tidemark
