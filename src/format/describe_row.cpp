#include "format/describe_row.h"

#include <fmt/core.h>

#include "core/text.h"
#include "format/json_text.h"

namespace tidemark {
namespace {

std::string brief_value(std::string_view text, const Type& type) {
  constexpr std::size_t kLongest = 100;
  if (type.kind == TypeKind::Integer) return std::string{text};
  if (text.size() <= kLongest) return json_string(text);
  std::size_t end = kLongest;
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80) --end;
  return json_string(text.substr(0, end)) + "...";
}

}  // namespace

std::string describe_row(const Event& event) {
  const std::string place = event.transaction->commit_lsn.text();
  if (event.table == nullptr) return fmt::format("the {} at {}", op_name(event.op), place);
  const Table& table = *event.table;
  const Row row = event.keyed_row();
  if (table.key.empty() || row.empty()) {
    return fmt::format("a row of {} at {}", table.name.text(), place);
  }
  std::vector<std::string> key;
  key.reserve(table.key.size());
  for (const std::size_t i : table.key) {
    const Column& column = table.columns[i];
    key.push_back(
        fmt::format("{} = {}", display_identifier(column.name),
                    row[i].has_text() ? brief_value(row[i].text(), *column.type) : "null"));
  }
  return fmt::format("the row of {} with {}", table.name.text(), join(key));
}

}  // namespace tidemark
