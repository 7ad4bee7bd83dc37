#include "sinks/feldera/canonical.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "core/text.h"
#include "format/json_members.h"
#include "sinks/feldera/doubles.h"
#include "sinks/feldera/variant.h"

namespace tidemark::feldera {
namespace {

std::string without_trailing_zeros(std::string text) {
  if (text.find('.') == std::string::npos) return text;
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

}  // namespace

std::string canonical(std::string_view written, const SqlType& type) {
  if (written == "null") return {'\0'};
  if (type.component && written.starts_with('[')) {
    std::vector<std::string> items;
    for (const std::string_view item : split_json(written))
      items.push_back(canonical(item, *type.component));
    return fmt::format("[{}]", join(items, "\x1F"));
  }
  if (type.name == "VARIANT") return canonical_variant(written);
  // Adding zero makes a negative zero positive.
  if (type.name == "REAL")
    return fmt::format("{}", static_cast<float>(read_double(written)) + 0.0F);
  if (type.name == "DOUBLE") return fmt::format("{}", read_double(written) + 0.0);
  std::string text = unquoted_json(written);
  if (type.name == "DECIMAL") return without_trailing_zeros(std::move(text));
  if (!type.name.starts_with("TIME")) return text;
  std::ranges::replace(text, ' ', 'T');
  return without_trailing_zeros(text.substr(0, text.find_first_of("Z+", 1)));
}

std::string canonical_key(std::string_view row, const InputTable& table) {
  const std::vector<std::string_view> parts = split_json(row);
  std::string key;
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
    const Field* const field = table.find(unquoted_json(parts[i]));
    if (field != nullptr && field->in_key) (key += canonical(parts[i + 1], field->type)) += '\0';
  }
  return key;
}

}  // namespace tidemark::feldera
