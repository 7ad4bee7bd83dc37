#pragma once

#include "sources/mysql/binlog/events.h"
#include "sources/mysql/sql/effects.h"
#include "sources/mysql/values/charsets.h"

namespace tidemark::mysql {

// A statement, with what its session had set.
class QueryEvent {
 public:
  explicit QueryEvent(const BinlogEvent& event);
  QueryEvent(const QueryEvent&) = delete;
  QueryEvent& operator=(const QueryEvent&) = delete;

  [[nodiscard]] Statement statement(Charsets& charsets, bool is_mariadb,
                                    bool folds_table_names) const;

  std::uint32_t thread = 0;
  // In the client's character set.
  std::string_view text;

 private:
  std::string_view settings_;
  std::string_view database_;
  std::string inflated_;
};

}  // namespace tidemark::mysql
