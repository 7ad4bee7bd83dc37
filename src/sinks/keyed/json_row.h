#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "format/json_events.h"

namespace tidemark {

// For reading back a sink that holds rows as JSON objects: a value for each column, and one more
// for all other members. White space does not count, and a missing member is a null.
class JsonRow {
 public:
  explicit JsonRow(const Table& shape)
      : shape_{shape}, encoder_{std::vector<std::string>(shape.id + 1)} {}

  // Each is valid until the next call.
  Row of_source(Row row);
  Row of_text(std::string_view json);
  // For a collection, whose document is compared as a whole: `text` in the place of its column.
  Row of_document(std::string text);

 private:
  Row split_members(std::string_view json);

  const Table& shape_;
  JsonEventEncoder encoder_;
  Buffer encoded_;
  std::vector<std::string> texts_;
  std::vector<Value> values_;
};

}  // namespace tidemark
