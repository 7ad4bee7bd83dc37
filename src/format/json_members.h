#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tidemark {

struct JsonMember {
  std::string name;
  // A string's own text, and anything else exactly as it was written. Nothing for null.
  std::optional<std::string> value;
};

// The members of one JSON object. Nothing if `text` is anything else.
std::optional<std::vector<JsonMember>> read_json_members(std::string_view text);

// For text that is known to be JSON. An array's items, or an object's names and values in turn, as
// they are written.
std::vector<std::string_view> split_json(std::string_view container);
// A string's own text. Anything else comes back as it is.
std::string unquoted_json(std::string_view item);

// Whether it is one JSON value in UTF-8.
bool is_json(std::string_view text);

}  // namespace tidemark
