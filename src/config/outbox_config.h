#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/names.h"
#include "core/schema.h"
#include "core/text_template.h"

namespace tidemark {

// [outbox]. A field is a column of an outbox table, or a member of a message's JSON object.
struct OutboxConfig {
  std::vector<TablePattern> tables;
  std::optional<std::string> message_prefix;

  TextTemplate topic{"outbox.event.{aggregatetype}"};
  // Empty for no key, and for no id header.
  std::string key = "aggregateid";
  std::string id = "id";
  std::string payload = "payload";
  std::string time;
  // Each header's name and field.
  std::vector<std::pair<std::string, std::string>> headers;
  bool delete_rows = false;

  [[nodiscard]] bool holds(const Table& table) const { return table.is_among(tables); }
};

}  // namespace tidemark
