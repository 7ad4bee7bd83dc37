#pragma once

#include <vector>

#include "sources/mysql/binlog/events.h"
#include "sources/mysql/values/logged_values.h"

namespace tidemark::mysql {

// A table as it was when the rows that follow were written.
struct TableMap {
  TableName name;
  // Empty if the map does not say enough to decode rows, as without binlog_row_metadata = FULL.
  std::vector<LoggedColumn> columns;
  // The key's column positions, in the index's order.
  std::vector<std::size_t> key;

  static TableMap read(const BinlogEvent& event, Charsets& charsets, bool is_mariadb);
};

}  // namespace tidemark::mysql
