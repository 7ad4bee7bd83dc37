#include "format/json_members.h"

#include <nlohmann/json.hpp>

#include "core/text.h"

namespace tidemark {
namespace {

// Cuts well-formed JSON at the first `:`, `,`, `}` or `]` that is not inside a value.
std::string_view take_json_item(std::string_view& text) {
  std::size_t at = 0;
  bool quoted = false;
  for (int depth = 0; quoted || depth > 0 || std::string_view{":,}]"}.find(text[at]) > 3; ++at) {
    const char c = text[at];
    if (c == '\\') ++at;
    if (c == '"') quoted = !quoted;
    if (!quoted && (c == '{' || c == '[')) ++depth;
    if (!quoted && (c == '}' || c == ']')) --depth;
  }
  const std::string_view item = trim(text.substr(0, at));
  text.remove_prefix(at + 1);
  return item;
}

}  // namespace

std::string unquoted_json(std::string_view item) {
  if (!item.starts_with('"')) return std::string{item};
  if (item.find('\\') == std::string_view::npos)
    return std::string{item.substr(1, item.size() - 2)};
  return nlohmann::json::parse(item).get<std::string>();
}

std::vector<std::string_view> split_json(std::string_view container) {
  std::vector<std::string_view> items;
  for (container = trim(container).substr(1); !container.empty();) {
    if (const std::string_view item = take_json_item(container); !item.empty())
      items.push_back(item);
  }
  return items;
}

// The library takes a NUL for the end of its input, and passes over a byte order mark.
bool is_json(std::string_view text) {
  return text.find('\0') == std::string_view::npos && !text.starts_with('\xEF') &&
         nlohmann::json::accept(text);
}

// The library checks the syntax, but cannot say where a value stands, and would reprint its
// numbers.
std::optional<std::vector<JsonMember>> read_json_members(std::string_view text) {
  if (!is_json(text) || !trim(text).starts_with('{')) return std::nullopt;
  const std::vector<std::string_view> parts = split_json(text);
  std::vector<JsonMember> members;
  for (std::size_t i = 0; i < parts.size(); i += 2) {
    members.push_back({unquoted_json(parts[i]), parts[i + 1] == "null"
                                                    ? std::nullopt
                                                    : std::optional{unquoted_json(parts[i + 1])}});
  }
  return members;
}

}  // namespace tidemark
