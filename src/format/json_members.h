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

// Whether it is one JSON value in UTF-8.
bool is_json(std::string_view text);

}  // namespace tidemark
