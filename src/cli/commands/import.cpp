#include "cli/import/import.h"

#include "cli/commands/command_support.h"
#include "cli/commands/commands.h"
#include "cli/named_file.h"
#include "core/error.h"
#include "os/log.h"

namespace tidemark {
namespace {

// Merges the files. The connector's properties override its worker's.
importing::PropertyMap read_properties(const std::vector<std::string>& files) {
  importing::PropertyMap connector;
  importing::PropertyMap worker;
  for (const std::string& file : files) {
    importing::PropertyMap properties =
        importing::parse_connector_file(read_named_file(file), file);
    if (importing::is_debezium_servers(properties))
      properties = importing::from_debezium_server(properties);
    const bool is_connectors = properties.contains("connector.class");
    if (is_connectors && !connector.empty()) {
      throw UsageError{fmt::format("{} is a second connector", file), "import one at a time"};
    }
    (is_connectors ? connector : worker).merge(properties);
  }
  // As in Connect, a connector that names a converter inherits none of the worker's options for it.
  for (const std::string converter : {"key.converter", "value.converter", "header.converter"}) {
    if (!connector.contains(converter)) continue;
    std::erase_if(worker,
                  [&](const auto& property) { return property.first.starts_with(converter); });
  }
  connector.merge(worker);
  return connector;
}

}  // namespace

void import_command(const std::vector<std::string>& files, const std::optional<std::string>& sink,
                    const std::optional<std::string>& offsets) {
  const importing::Translation translation =
      importing::translate(read_properties(files), sink,
                           offsets ? std::optional{read_named_file(*offsets)} : std::nullopt);
  print_all(translation.print());
  for (const auto& [name, reason] : translation.not_carried())
    log::warning("not carried over: {}: {}", name, reason);
}

}  // namespace tidemark
