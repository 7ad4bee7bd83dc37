#pragma once

#include <vector>

#include "sources/mysql/binlog/events.h"
#include "sources/mysql/values/logged_values.h"

namespace tidemark::mysql {

// A table as it was when the rows that follow were written.
struct TableMap {
  TableName name;
  // None if the map does not say enough to read the rows by.
  std::vector<LoggedColumn> columns;
  // In the index's order.
  std::vector<std::size_t> key;

  static TableMap read(const BinlogEvent& event, Charsets& charsets, bool is_mariadb);
};

}  // namespace tidemark::mysql
