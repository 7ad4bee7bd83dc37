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
// The value of the member whose name is written so. Empty if there is none, or `object` is not one.
std::string_view raw_member(std::string_view object, std::string_view quoted_name);
// A string's own text, with U+FFFD for half a surrogate pair. Anything else comes back as it is.
std::string unquoted_json(std::string_view item);

// A JSON string whose text is to be changed in part. Half a surrogate pair has no UTF-8, so text()
// has a stand-in for it, which becomes the escape again.
class OpenedJsonString {
 public:
  explicit OpenedJsonString(std::string_view item);

  [[nodiscard]] std::string_view text() const { return text_; }
  // The JSON string with `part`, which points into text(), replaced.
  [[nodiscard]] std::string with_replaced(std::string_view part, std::string_view by) const;

 private:
  std::string text_;
  bool has_stand_ins_ = false;
};

// Whether `text` is one JSON value in UTF-8, as PostgreSQL's type json sees it.
bool is_json(std::string_view text);
// Whether any object in `text`, at any depth, has a key twice. `text` need not be valid JSON.
bool repeats_a_key(std::string_view text);
// The place of the quote that closes the JSON string which opens at `at`. At or past the end of
// `text` if there is none.
std::size_t closing_quote(std::string_view text, std::size_t at);

}  // namespace tidemark
