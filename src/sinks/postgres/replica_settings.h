#pragma once

#include "core/settings.h"
#include "os/endpoint.h"
#include "sinks/sink.h"

namespace tidemark::replica {

struct ReplicaSettings {
  Endpoint endpoint;
  std::string sink_name;
  // The destination schema. Empty to keep each table's source schema.
  std::string schema;
  bool create_tables = false;
  // `create_tables = "full"`: defaults, constraints, indexes and other objects are copied too.
  bool copies_schema = false;
  bool alter_tables = false;
  // Unless it is given, the sink adds columns where it may alter a table.
  std::optional<bool> add_columns;
  bool fire_triggers = false;
  std::optional<bool> two_way;
  TableName progress_table{"tidemark", "progress"};
  // Changes with the sink's shape rules.
  std::string rules_digest;

  static ReplicaSettings read(const Setting& url, const Setting& section);

  [[nodiscard]] TableName name_of(const SinkTable& table) const {
    return {schema.empty() ? table.shape->name.schema : schema, table.name().table};
  }
  // How the name of each of the pipeline's writers starts.
  static std::string writer_prefix(const SinkContext& context) {
    return context.source.name() + ' ' + context.pipeline + ' ';
  }
  // This sink's name in the progress table.
  [[nodiscard]] std::string writer(const SinkContext& context) const {
    return writer_prefix(context) + sink_name;
  }
};

}  // namespace tidemark::replica
