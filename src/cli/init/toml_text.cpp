#include "cli/init/toml_text.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "format/json_text.h"

namespace tidemark::init {

std::string quoted_text(std::string_view text) {
  // SQL's double quotes read better in a literal string, which has no escapes.
  if (text.find('"') != std::string_view::npos && text.find('\'') == std::string_view::npos &&
      one_line(text) == text)
    return fmt::format("'{}'", text);
  // JSON's escapes are TOML's too, but JSON leaves DEL as it is.
  std::string escaped;
  for (const char c : json_string(text)) escaped += c == '\x7F' ? "\\u007F" : std::string{c};
  return escaped;
}

std::string without_variables(std::string_view text) {
  std::string escaped;
  for (; !text.empty(); text.remove_prefix(1))
    escaped.append(text.starts_with("${") ? 2 : 1, text.front());
  return escaped;
}

std::string string_value(std::string_view text) { return quoted_text(without_variables(text)); }

std::string list_value(const std::vector<std::string>& items) {
  std::vector<std::string> values(items.size());
  std::ranges::transform(items, values.begin(), string_value);
  return fmt::format("[{}]", join(values));
}

std::string comment(std::string_view text) {
  return fmt::format("# {}\n", as_utf8(one_line(text)));
}

std::string listed_name(const TableName& name, const Naming& naming) {
  return name.schema == naming.default_schema ? display_identifier(name.table) : name.text();
}

}  // namespace tidemark::init
