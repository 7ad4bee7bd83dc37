// A document is its row as in an event, with two exceptions that let any JSON be stored:
// - A column whose JSON the server's parser refuses is stored as a string that holds that JSON.
// - The member `_tidemark` holds a guest's tag under `pipeline`, and under `json` the whole value
// of each column from which JsonFields had to take something out.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "format/json_events.h"
#include "sinks/search/json_fields.h"

namespace tidemark::search {

// Whether the server's parser takes this valid JSON.
bool is_parsable_by_server(std::string_view json);

class DocumentText {
 public:
  // For tables with ids below `tables`.
  explicit DocumentText(std::size_t tables) : encoder_{std::vector<std::string>(tables)} {}

  // Each result is valid until the next call, and may be passed to another of these methods.
  // The row as JSON, with only the first exception above applied.
  std::string_view of_row(const Table& table, Row row);
  // Applies the second exception to what of_row() returned.
  std::string_view for_index(std::string_view plain, const std::set<std::string>& json_columns,
                             JsonFields& fields, const std::string& tag);
  // Undoes for_index().
  std::string_view from_index(std::string_view stored);

 private:
  JsonEventEncoder encoder_;
  Buffer encoded_;
  std::string text_;
};

}  // namespace tidemark::search
