#include "format/json_members.h"

#include <nlohmann/json.hpp>

#include "core/text.h"

namespace tidemark {
namespace {

// Cuts well-formed JSON at the first `:`, `,` or `}` that is not inside a value.
std::string_view take_json_item(std::string_view& text) {
  std::size_t at = 0;
  bool quoted = false;
  for (int depth = 0; quoted || depth > 0 || std::string_view{":,}"}.find(text[at]) > 2; ++at) {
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

std::string unquoted_json(std::string_view item) {
  return item.starts_with('"') ? nlohmann::json::parse(item).get<std::string>() : std::string{item};
}

}  // namespace

// The library takes a NUL for the end of its input, and passes over a byte order mark.
bool is_json(std::string_view text) {
  return text.find('\0') == std::string_view::npos && !text.starts_with('\xEF') &&
         nlohmann::json::accept(text);
}

// The library checks the syntax, but cannot say where a value stands, and would reprint its
// numbers.
std::optional<std::vector<JsonMember>> read_json_members(std::string_view text) {
  if (!is_json(text) || !trim(text).starts_with('{')) return std::nullopt;
  text = trim(text).substr(1);
  std::vector<JsonMember> members;
  while (!text.empty()) {
    const std::string_view name = take_json_item(text);
    if (name.empty()) break;
    const std::string_view value = take_json_item(text);
    members.push_back({unquoted_json(name),
                       value == "null" ? std::nullopt : std::optional{unquoted_json(value)}});
  }
  return members;
}

}  // namespace tidemark
