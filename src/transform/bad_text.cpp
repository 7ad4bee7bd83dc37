#include "transform/bad_text.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/bad_bytes.h"
#include "core/text.h"
#include "format/describe_row.h"
#include "os/log.h"

namespace tidemark {
namespace {

bool has_bad_byte(Value value) {
  if (value.text().size() < kBadByteMark.size() + 3) return false;
  const std::size_t at = value.text().find(kBadByteMark);
  return at != std::string_view::npos &&
         value.text().find(std::string{kBadByteMark} + 'x', at) != std::string_view::npos;
}

// A `$` is never a bad byte. MongoDB's source marks one in an object that would pass for a type.
bool has_marked_dollar(Value value) {
  return value.text().find(std::string{kBadByteMark} + "x24") != std::string_view::npos;
}

// Such a value is spelled as text with \xNN for the byte, whatever its column's type.
Row with_escapes(Row row, Table& table, std::vector<std::string>& columns, Arena& arena) {
  static const auto text = std::make_shared<Type>(Type{.name = "text", .standard_name = "text"});
  const std::span<Value> spelled = arena.make<Value>(row.size());
  for (std::size_t i = 0; i < row.size(); ++i) {
    spelled[i] = row[i];
    if (!has_bad_byte(row[i])) continue;
    spelled[i] = Value{arena.copy(escape_bad_bytes(std::string{row[i].text()}))};
    table.columns[i].type = text;
    const std::string name = display_identifier(table.columns[i].name);
    if (std::ranges::count(columns, name) == 0) columns.push_back(name);
  }
  return spelled;
}

}  // namespace

bool screen_text(Event& event, Arena& arena, Rejects* rejects) {
  if (event.table == nullptr) return true;
  if (has_bad_byte(Value{event.update_description})) event.update_description = {};
  const std::vector<std::size_t>& key = event.table->key;
  if (!key.empty() && std::ranges::any_of(event.old_row, has_bad_byte)) {
    const std::span<Value> old_row = arena.make<Value>(event.old_row.size());
    for (std::size_t i = 0; i < old_row.size(); ++i) {
      const bool is_left_out = has_bad_byte(event.old_row[i]) && std::ranges::count(key, i) == 0;
      old_row[i] = is_left_out ? Value{Value::Kind::Absent} : event.old_row[i];
    }
    event.old_row = old_row;
  }
  if (std::ranges::none_of(event.new_row, has_bad_byte) &&
      std::ranges::none_of(event.old_row, has_bad_byte)) {
    return true;
  }
  const auto table = std::make_shared<Table>(*event.table);
  std::vector<std::string> columns;
  Event spelled = event;
  spelled.table = table.get();
  spelled.old_row = with_escapes(event.old_row, *table, columns, arena);
  spelled.new_row = with_escapes(event.new_row, *table, columns, arena);
  const std::string cause = std::ranges::any_of(event.new_row, has_marked_dollar)
                                ? fmt::format(
                                      "{} has an object in {} with a member whose name Extended "
                                      "JSON keeps for a type, such as $date",
                                      describe_row(spelled), join(columns))
                                : fmt::format("{} has a byte in {} that is no character in UTF-8",
                                              describe_row(spelled), join(columns));
  if (rejects == nullptr) {
    log::warning("passing over a change: {}", cause);
    return false;
  }
  rejects->reject(spelled, {cause, event.transaction->was_read()
                                       ? "correct the value in the source"
                                       : "the change stays in the source's log even if the row is "
                                         "corrected, so exclude that column in the sink's shape"});
  return false;
}

}  // namespace tidemark
