#include "sinks/search/json_fields.h"

#include <algorithm>

#include "core/numbers.h"
#include "format/json_members.h"
#include "sinks/search/mappings.h"

namespace tidemark::search {
namespace {

// An object that is used as a map must leave room for the others.
constexpr std::size_t kMostMembers = 200;
constexpr std::size_t kMostTopMembers = 500;
constexpr std::size_t kMostFields = 2000;
// The server allows 20.
constexpr int kDeepestField = 18;
constexpr std::size_t kLongestFieldName = 255;

// Each 0 of the pattern stands for a digit.
bool starts_like(std::string_view text, std::string_view pattern) {
  return std::ranges::equal(text.substr(0, pattern.size()), pattern, [](char c, char wanted) {
    return wanted == '0' ? is_digit(c) : c == wanted;
  });
}

bool is_boolean(std::string_view value) { return value == "true" || value == "false"; }

// But for a boolean's, each takes any later scalar, and finds it by its keyword.
Json mapping_for(std::string_view scalar) {
  if (is_boolean(scalar)) return {{"type", "boolean"}};
  if (starts_like(scalar, R"("0000-00-00")")) {
    // It may as well be a text column's value. Dates sort rightly as keywords too.
    Json mapping = keyword_mapping();
    mapping["fields"] = {{"keyword", keyword_mapping()}, {"date", lenient_mapping("date")}};
    return mapping;
  }
  const bool is_instant = starts_like(scalar, R"("0000-00-00T00:00:00)");
  if (scalar.starts_with('"') && !is_instant) return text_mapping();
  // Such as a snowflake id, which a double would round.
  const bool is_large = parse_integer<std::int64_t>(scalar).value_or(0) > std::int64_t{1} << 53U;
  const char* const number_type = is_large ? "long" : "double";
  Json mapping = lenient_mapping(is_instant ? "date" : number_type);
  mapping["fields"]["keyword"] = keyword_mapping();
  return mapping;
}

Json& children_of(Json& field) { return *field.emplace("properties", Json::object()).first; }

}  // namespace

void JsonFields::write(const std::string& column, std::string_view value, std::string& out) {
  is_column_ = true;
  top_field_ = column.substr(0, column.find('.'));
  if (write_value(properties_, column, value, 0, out)) return;
  ++taken_out_;
  out += "null";
}

bool JsonFields::write_member(const std::string& name, std::string_view value, std::string& out) {
  is_column_ = false;
  top_field_ = name.substr(0, name.find('.'));
  if (is_field_name(name) && !is_reserved_name(name) &&
      write_value(properties_, name, value, 0, out))
    return true;
  ++taken_out_;
  return false;
}

bool JsonFields::has_room(const Json& siblings, std::string_view name, int depth) const {
  const bool is_top = &siblings == &properties_;
  return (is_top && is_column_) ||
         (adds_fields_ && siblings.size() < (is_top ? kMostTopMembers : kMostMembers) &&
          depth < kDeepestField && name.size() <= kLongestFieldName && net::is_header_value(name) &&
          count_fields(properties_) < kMostFields);
}

Json::iterator JsonFields::find_or_add(Json& siblings, std::string_view name,
                                       std::string_view value, int depth) {
  auto field = siblings.find(name);
  if (field != siblings.end() || !has_room(siblings, name, depth)) return field;
  grown_.insert(top_field_);
  return siblings
      .emplace(name, value.starts_with('{') ? Json{{"type", "object"}, {"dynamic", false}}
                                            : mapping_for(value))
      .first;
}

bool JsonFields::write_value(Json& siblings, std::string_view name, std::string_view value,
                             int depth, std::string& out) {
  const std::size_t dot = name.find('.');
  const bool is_path = dot != std::string_view::npos;
  if (!is_path && value == "null") {
    out += value;
    return true;
  }
  if (!is_path && value.starts_with('[')) {
    if (depth > 2 * kDeepestField) return false;
    write_items(siblings, name, value, depth + 1, out);
    return true;
  }
  const bool is_object = is_path || value.starts_with('{');
  const std::string_view step = name.substr(0, dot);
  const auto field = find_or_add(siblings, step, is_object ? "{" : value, depth);
  if (field == siblings.end()) {
    if (adds_fields_ && &siblings == &properties_) return false;
    unmapped_ += adds_fields_ ? 1 : 0;
  } else if (member(*field, {"enabled"}) != false) {
    if (is_object != is_object_mapping(*field)) return false;
    if (member(*field, {"type"}) == "boolean" && !is_boolean(value)) return false;
    if (is_path)
      return write_value(children_of(*field), name.substr(dot + 1), value, depth + 1, out);
    if (is_object) {
      write_members(children_of(*field), value, depth + 1, out);
      return true;
    }
  }
  out += value;
  return true;
}

void JsonFields::write_items(Json& siblings, std::string_view name, std::string_view array,
                             int depth, std::string& out) {
  out += '[';
  for (const std::string_view item : split_json(array)) {
    if (out.back() != '[') out += ',';
    if (write_value(siblings, name, item, depth, out)) continue;
    ++taken_out_;
    out += "null";
  }
  out += ']';
}

void JsonFields::write_members(Json& children, std::string_view object, int depth,
                               std::string& out) {
  out += '{';
  const std::vector<std::string_view> parts = split_json(object);
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
    const std::size_t start = out.size();
    if (out.back() != '{') out += ',';
    (out += parts[i]) += ':';
    const std::string name = unquoted_json(parts[i]);
    if (is_field_name(name) && write_value(children, name, parts[i + 1], depth, out)) continue;
    ++taken_out_;
    out.resize(start);
  }
  out += '}';
}

}  // namespace tidemark::search
