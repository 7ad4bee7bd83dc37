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

const Field* InputTable::find(std::string_view field_name) const {
  const auto found = std::ranges::find_if(
      fields, [&](const Field& field) { return field.name.text == field_name; });
  return found == fields.end() ? nullptr : &*found;
}

bool InputTable::has_lateness() const {
  return std::ranges::any_of(fields, [](const Field& field) { return field.lateness.has_value(); });
}

bool InputTable::is_queryable() const {
  const auto is_late_key = [](const Field& field) { return field.in_key && field.lateness; };
  return materialized || (has_key() && std::ranges::none_of(fields, is_late_key));
}

std::vector<const Field*> InputTable::identifying_fields() const {
  const bool keyed = has_key();
  std::vector<const Field*> identifying;
  for (const Field& field : fields) {
    if (field.in_key || !keyed) identifying.push_back(&field);
  }
  return identifying;
}

}  // namespace tidemark::feldera
