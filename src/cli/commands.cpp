#include "cli/commands.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "cli/config_reader.h"
#include "cli/import/import.h"
#include "os/process.h"
#include "pipeline/open_sinks.h"
#include "pipeline/supervisor.h"
#include "pipeline/tail.h"
#include "sinks/feldera/create_table.h"
#include "sinks/registry.h"

namespace tidemark {
namespace {

Config configure(const PipelineFlags& flags) {
  // So that an error in the config file is already in the form that the flag asks for.
  if (flags.log_format == "json") log::configure({.format = log::Format::Json});
  const Setting settings = gather_settings(flags);
  log::configure(read_log_options(settings));
  return read_config(settings);
}

void print_all(std::string_view text) {
  fmt::print("{}", text);
  if (std::fflush(stdout) != 0) throw FileError{"write to", "stdout", errno};
}

std::optional<Until> parse_until(const std::optional<std::string>& text) {
  if (!text) return std::nullopt;
  if (*text == "now") return Until{};
  if (const auto lsn = Lsn::parse(*text)) return Until{lsn};
  throw UsageError{fmt::format("--until: '{}' is not a position", *text),
                   "write now, or an LSN such as 0/16B3E08"};
}

}  // namespace

void run_command(const PipelineFlags& flags, const std::optional<std::string>& until) {
  const Config config = configure(flags);
  run_pipeline(config, parse_until(until), stop_on_signals());
}

void tail_command(PipelineFlags flags) {
  flags.sinks = {"stdout:"};
  const Config config = configure(flags);
  tail_changes(config, stop_on_signals());
}

void feldera_sql_command(const PipelineFlags& flags) {
  const Config config = configure(flags);
  const auto feldera = std::ranges::find_if(config.sinks, [](const SinkConfig& sink) {
    return sink_kind(sink.sink->destination()) == "feldera";
  });
  const std::vector<SinkTable> tables = tables_for(
      feldera == config.sinks.end() ? SinkConfig{} : *feldera, preview_tables(config, {}));
  print_all(feldera::create_table_statements(tables));
}

void import_command(const std::vector<std::string>& files, const std::optional<std::string>& sink) {
  importing::PropertyMap connector;
  importing::PropertyMap worker;
  for (const std::string& file : files) {
    importing::PropertyMap properties =
        importing::parse_connector_file(read_named_file(file), file);
    const bool is_connectors = properties.contains("connector.class");
    if (is_connectors && !connector.empty()) {
      throw UsageError{fmt::format("{} is a second connector", file), "import one at a time"};
    }
    (is_connectors ? connector : worker).merge(properties);
  }
  // As in Connect, a connector that names a converter inherits none of the worker's options for it.
  for (const std::string converter : {"key.converter", "value.converter"}) {
    if (!connector.contains(converter)) continue;
    std::erase_if(worker,
                  [&](const auto& property) { return property.first.starts_with(converter); });
  }
  connector.merge(worker);
  const importing::Translation translation = importing::translate(std::move(connector), sink);
  print_all(translation.print());
  for (const auto& [name, reason] : translation.not_carried())
    log::warning("not carried over: {}: {}", name, reason);
}

void drop_command(const PipelineFlags& flags, DropOptions options) {
  const Config config = configure(flags);
  drop_pipeline(config, options, stop_on_signals());
}

}  // namespace tidemark
