#include "pipeline/open_sinks.h"

#include <fmt/core.h>

#include <algorithm>

namespace tidemark {

std::vector<SinkTable> tables_for(const SinkConfig& sink,
                                  const std::vector<postgres::SourceTable>& tables) {
  std::vector<SinkTable> chosen;
  for (const postgres::SourceTable& table : tables) {
    const TableName& name = table.shape->name;
    const auto matches = [&](const TablePattern& pattern) { return pattern.matches(name); };
    if (!sink.tables.empty() && std::ranges::none_of(sink.tables, matches)) continue;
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

OpenSinks::OpenSinks(const Config& config, const std::vector<postgres::SourceTable>& tables,
                     const std::stop_token& stop) {
  for (const SinkConfig& sink : config.sinks) {
    blaming_sink(sink.name, [&] {
      const SinkContext context{config.name, tables_for(sink, tables), config.source.spill_dir,
                                config.unsafe.require_primary_key, stop};
      opened_.emplace_back(sink.sink.get());
      SinkFacts facts{.name = sink.name,
                      .capabilities = sink.sink->capabilities(),
                      .status = sink.sink->open(context),
                      .wants_messages = sink.messages};
      for (const SinkTable& table : context.tables) {
        facts.tables.push_back(table.shape->id);
        if (table.rename) facts.renames[table.shape->id] = *table.rename;
      }
      facts_.push_back(std::move(facts));
    });
  }
}

}  // namespace tidemark
