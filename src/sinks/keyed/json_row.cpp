#include "sinks/keyed/json_row.h"

#include "core/text.h"
#include "format/json_members.h"

namespace tidemark {
namespace {

void append_compact(std::string& out, std::string_view json) {
  bool quoted = false;
  for (std::size_t i = 0; i < json.size(); ++i) {
    if (json[i] == '"') quoted = !quoted;
    if (json[i] == '\\') out += json[i++];
    if (quoted || json[i] > ' ' || json[i] < 0) out += json[i];
  }
}

}  // namespace

Row JsonRow::of_source(Row row) {
  encoded_.clear();
  encoder_.encode_row(shape_, row, encoded_);
  return split_members(encoded_.view());
}

Row JsonRow::of_text(std::string_view json) {
  return split_members(is_json(json) && trim(json).starts_with('{') ? json
                                                                    : R"({"":"not an object"})");
}

Row JsonRow::of_document(std::string text) {
  texts_.resize(1);
  texts_.front() = std::move(text);
  values_.assign(shape_.columns.size() + 1, Value{});
  values_[shape_.bson_column().value_or(shape_.columns.size())] = Value{texts_.front()};
  return values_;
}

Row JsonRow::split_members(std::string_view json) {
  const std::size_t others = shape_.columns.size();
  texts_.resize(others + 1);
  for (std::string& text : texts_) text.clear();
  const std::vector<std::string_view> parts = split_json(json);
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
    if (parts[i + 1] == "null") continue;
    const std::string name = unquoted_json(parts[i]);
    const std::size_t column = i / 2 < others && shape_.columns[i / 2].name == name
                                   ? i / 2
                                   : shape_.find(name).value_or(others);
    // Escapes can be spelled in several ways.
    if (parts[i + 1].starts_with('"')) {
      (texts_[column] += '"') += unquoted_json(parts[i + 1]);
    } else {
      append_compact(texts_[column], parts[i + 1]);
    }
  }
  values_.clear();
  for (const std::string& text : texts_) values_.push_back(text.empty() ? Value{} : Value{text});
  return values_;
}

}  // namespace tidemark
