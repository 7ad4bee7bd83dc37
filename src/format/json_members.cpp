#include "format/json_members.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/numbers.h"
#include "core/text.h"
#include "format/json_text.h"

namespace tidemark {
namespace {

// Cuts well-formed JSON at the first `:`, `,`, `}` or `]` that is not inside a value.
std::string_view take_json_item(std::string_view& text) {
  std::size_t at = 0;
  for (int depth = 0; depth > 0 || std::string_view{":,}]"}.find(text[at]) > 3; ++at) {
    const char c = text[at];
    if (c == '"') at = closing_quote(text, at);
    if (c == '{' || c == '[') ++depth;
    if (c == '}' || c == ']') --depth;
  }
  const std::string_view item = trim(text.substr(0, at));
  text.remove_prefix(at + 1);
  return item;
}

// The code of the \uXXXX that starts `text`, or 0.
unsigned escaped_code(std::string_view text) {
  return text.starts_with("\\u") && text.size() >= 6
             ? parse_integer<unsigned>(text.substr(2, 4), 16).value_or(0)
             : 0;
}

// Takes the place of the backslash and the u in the escape of half a surrogate pair.
constexpr std::string_view kStandIn = "<half a surrogate pair>";

// The grammar allows half a surrogate pair and a number of any size, and the library refuses both.
// In this copy the first is U+FFFD or a stand-in, and each run of digits outside a string is cut to
// two.
std::string within_library_limits(std::string_view text, bool uses_stand_ins = false) {
  constexpr unsigned kHighHalf = 0xD800U >> 10U;
  constexpr unsigned kLowHalf = 0xDC00U >> 10U;
  std::string copy;
  copy.reserve(text.size());
  bool quoted = false;
  for (int digits = 0; !text.empty();) {
    const char c = text.front();
    const unsigned half = escaped_code(text) >> 10U;
    std::size_t length = c == '\\' ? 2 : 1;
    if (half == kHighHalf && escaped_code(text.substr(6)) >> 10U == kLowHalf) length = 12;
    digits = !quoted && is_digit(c) ? digits + 1 : 0;
    if (c == '"') quoted = !quoted;
    if (length == 2 && (half == kHighHalf || half == kLowHalf)) {
      copy += uses_stand_ins ? std::string{kStandIn}.append(text.substr(2, 4)) : "\\ufffd";
      length = 6;
    } else if (digits <= 2) {
      copy += text.substr(0, length);
    }
    text.remove_prefix(std::min(length, text.size()));
  }
  return copy;
}

// A key that is not valid JSON stays as it is written.
std::string key_text(std::string_view quoted) {
  const bool is_readable = quoted.find('\\') == std::string_view::npos || is_json(quoted);
  return is_readable ? unquoted_json(quoted) : std::string{quoted};
}

}  // namespace

std::size_t closing_quote(std::string_view text, std::size_t at) {
  for (++at; at < text.size() && text[at] != '"'; ++at) {
    if (text[at] == '\\') ++at;
  }
  return at;
}

std::string unquoted_json(std::string_view item) {
  if (!item.starts_with('"')) return std::string{item};
  if (item.find('\\') == std::string_view::npos)
    return std::string{item.substr(1, item.size() - 2)};
  return nlohmann::json::parse(within_library_limits(item)).get<std::string>();
}

OpenedJsonString::OpenedJsonString(std::string_view item) : text_{unquoted_json(item)} {
  has_stand_ins_ =
      text_.find("\uFFFD") != std::string::npos && text_.find(kStandIn) == std::string::npos;
  if (has_stand_ins_) text_ = unquoted_json(within_library_limits(item, true));
}

std::string OpenedJsonString::with_replaced(std::string_view part, std::string_view by) const {
  const auto start = static_cast<std::size_t>(part.data() - text_.data());
  std::string quoted = json_string(std::string{text_}.replace(start, part.size(), by));
  if (!has_stand_ins_) return quoted;
  std::string restored;
  std::string_view rest = quoted;
  for (auto at = rest.find(kStandIn); at != std::string_view::npos; at = rest.find(kStandIn)) {
    restored.append(rest.substr(0, at)).append("\\u");
    rest.remove_prefix(at + kStandIn.size());
  }
  // `by` may spell a stand-in by itself, with no digits after it.
  return is_json(restored.append(rest)) ? restored : quoted;
}

std::vector<std::string_view> split_json(std::string_view container) {
  std::vector<std::string_view> items;
  for (container = trim(container).substr(1); !container.empty();) {
    if (const std::string_view item = take_json_item(container); !item.empty())
      items.push_back(item);
  }
  return items;
}

std::string_view raw_member(std::string_view object, std::string_view quoted_name) {
  const std::vector<std::string_view> parts =
      object.starts_with('{') ? split_json(object) : std::vector<std::string_view>{};
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
    if (parts[i] == quoted_name) return parts[i + 1];
  }
  return {};
}

// The library takes a NUL for the end of its input, and passes over a byte order mark.
bool is_json(std::string_view text) {
  return text.find('\0') == std::string_view::npos && !text.starts_with('\xEF') &&
         (nlohmann::json::accept(text) || nlohmann::json::accept(within_library_limits(text)));
}

// Every MongoDB document passes through here, so this builds no tree.
bool repeats_a_key(std::string_view text) {
  // The keys of all open objects, and where each object's keys begin.
  std::vector<std::string> keys;
  std::vector<std::ptrdiff_t> starts;
  std::string_view last_string;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      const std::size_t from = std::exchange(at, closing_quote(text, at));
      last_string = text.substr(from, at + 1 - from);
    } else if (text[at] == ':') {
      keys.push_back(key_text(last_string));
    } else if (text[at] == '{') {
      starts.push_back(std::ssize(keys));
    } else if (text[at] == '}' && !starts.empty()) {
      const auto first = keys.begin() + starts.back();
      std::sort(first, keys.end());
      if (std::adjacent_find(first, keys.end()) != keys.end()) return true;
      keys.erase(first, keys.end());
      starts.pop_back();
    }
  }
  return false;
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
