#include "sinks/keyed/keyed_rows.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"
#include "format/describe_row.h"

namespace tidemark {

void require_unique_key(const Table& table, std::string_view holder) {
  if (!table.key.empty()) return;
  throw StopError{
      fmt::format(
          "{} {}, and {} holds rows by their keys", table.name.text(),
          table.deferrable_key ? "has a deferrable key, which two rows can share" : "has no key",
          holder),
      fmt::format("give it a primary key{}, name unique columns in key in the sink's shape, or "
                  "leave it out of the sink's tables",
                  table.deferrable_key ? " that is not deferrable" : "")};
}

void require_key_in(const Event& event, Row row) {
  const auto& key = event.table->key;
  if (!key.empty() && std::ranges::all_of(key, [row](std::size_t i) { return row[i].has_text(); }))
    return;
  throw RowRefused{fmt::format("{} has no key, or a null in it", describe_row(event)),
                   "name columns that are never null in key in the sink's shape"};
}

void append_key_part(std::string& out, std::string_view text, std::string_view reserved) {
  for (const char c : text) {
    if (c == '%' || reserved.find(c) != std::string_view::npos) {
      out += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    } else {
      out += c;
    }
  }
}

}  // namespace tidemark
