#include "sinks/feldera/program.h"

#include <fmt/core.h>

#include <algorithm>

namespace tidemark::feldera {

std::string SqlType::text() const {
  if (component) return component->text() + " ARRAY";
  if (name == "DECIMAL") return fmt::format("DECIMAL({}, {})", precision, scale);
  return name == "TIMESTAMP_TZ" ? "TIMESTAMP WITH TIME ZONE" : name;
}

bool InputTable::has_key() const { return std::ranges::any_of(fields, &Field::in_key); }

std::vector<const Field*> InputTable::identifying_fields() const {
  const bool keyed = has_key();
  std::vector<const Field*> identifying;
  for (const Field& field : fields) {
    if (field.in_key || !keyed) identifying.push_back(&field);
  }
  return identifying;
}

}  // namespace tidemark::feldera
