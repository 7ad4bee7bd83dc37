#include "core/source_rows.h"

#include <numeric>

namespace tidemark {

std::optional<Row> SourceRows::look_up(const Table& table, Row keyed) {
  const Transaction none{.source = EventSource::Refresh};
  std::vector<std::size_t> all(table.columns.size());
  std::iota(all.begin(), all.end(), 0);
  return complete({.table = &table, .transaction = &none, .new_row = keyed}, all);
}

}  // namespace tidemark
