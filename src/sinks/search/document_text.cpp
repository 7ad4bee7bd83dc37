#include "sinks/search/document_text.h"

#include <algorithm>
#include <functional>

#include "core/numbers.h"
#include "format/json_members.h"
#include "format/json_text.h"
#include "sinks/search/mappings.h"

namespace tidemark::search {
namespace {

// Just inside the limits of Jackson, which both servers parse with.
constexpr std::size_t kDeepestNesting = 990;
constexpr std::size_t kLongestNumber = 990;
constexpr std::size_t kLongestName = 49'000;

// Of an object that is being written.
void append_name(std::string& object, std::string_view quoted_name) {
  object += object.empty() ? '{' : ',';
  (object += quoted_name) += ':';
}

// Makes a copy in which `write_value` writes each member's value. The closing brace is left off.
template <typename WriteValue>
std::string rewrite_members(std::string_view object, WriteValue write_value) {
  std::string out;
  const std::vector<std::string_view> parts = split_json(object);
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
    append_name(out, parts[i]);
    write_value(parts[i], parts[i + 1], out);
  }
  return out;
}

std::string closed(std::string object) { return object.empty() ? "{}" : std::move(object) + '}'; }

// Only the type json keeps a name that an object repeats, and what is short breaks no limit.
bool may_be_unparsable(const Column& column, Value value) {
  return holds_json(column) &&
         (column.type->standard_name != "jsonb" || value.text().size() > kLongestNumber);
}

}  // namespace

bool is_parsable_by_server(std::string_view json) {
  // For each open object or array.
  std::vector<std::set<std::string>> names;
  std::string_view last_string;
  for (std::size_t at = 0; at < json.size(); ++at) {
    const std::size_t start = at;
    const char c = json[at];
    if (c == '"') {
      at = closing_quote(json, start);
      last_string = json.substr(start, at + 1 - start);
    } else if (c == ':') {
      if (last_string.size() > kLongestName ||
          !names.back().insert(unquoted_json(last_string)).second)
        return false;
    } else if (c == '{' || c == '[') {
      names.emplace_back();
      if (names.size() > kDeepestNesting) return false;
    } else if (c == '}' || c == ']') {
      names.pop_back();
    } else if (is_digit(c)) {
      at = std::min(json.find_first_not_of("0123456789.eE+-", at), json.size()) - 1;
      if (at - start >= kLongestNumber) return false;
    }
  }
  return true;
}

std::string_view DocumentText::of_row(const Table& table, Row row) {
  encoded_.clear();
  encoder_.encode_row(table, row, encoded_);
  if (std::ranges::equal(table.columns, row, std::not_fn(may_be_unparsable)) ||
      is_parsable_by_server(encoded_.view()))
    return encoded_.view();
  text_ = closed(rewrite_members(
      encoded_.view(), [](std::string_view /*name*/, std::string_view value, std::string& out) {
        const bool is_json_column = value.starts_with('{') || value.starts_with('[') ||
                                    value.starts_with('-') || is_digit(value.front());
        out += is_json_column && !is_parsable_by_server(value) ? json_string(value) : value;
      }));
  return text_;
}

std::string_view DocumentText::for_index(std::string_view plain,
                                         const std::set<std::string>& json_columns,
                                         JsonFields& fields, const std::string& tag) {
  if (json_columns.empty() && tag.empty()) return plain;
  std::string whole_values;
  std::string document =
      rewrite_members(plain, [&](std::string_view name, std::string_view value, std::string& out) {
        const auto column = json_columns.find(unquoted_json(name));
        if (column == json_columns.end()) {
          out += value;
          return;
        }
        const std::size_t before = fields.taken_out();
        fields.write(*column, value, out);
        if (fields.taken_out() == before) return;
        append_name(whole_values, name);
        whole_values += value;
      });
  std::string own;
  if (!tag.empty()) {
    append_name(own, R"("pipeline")");
    own += json_string(tag);
  }
  if (!whole_values.empty()) {
    append_name(own, R"("json")");
    own += closed(whole_values);
  }
  if (!own.empty()) {
    append_name(document, json_string(kOwnField));
    document += closed(own);
  }
  text_ = closed(std::move(document));
  return text_;
}

std::string_view DocumentText::from_index(std::string_view stored) {
  static const std::string own_name = json_string(kOwnField);
  if (stored.find(own_name) == std::string_view::npos) return stored;
  const std::string_view whole_values = raw_member(raw_member(stored, own_name), R"("json")");
  text_ = closed(
      rewrite_members(stored, [&](std::string_view name, std::string_view value, std::string& out) {
        const std::string_view whole = name == own_name ? "null" : raw_member(whole_values, name);
        out += whole.empty() ? value : whole;
      }));
  return text_;
}

}  // namespace tidemark::search
