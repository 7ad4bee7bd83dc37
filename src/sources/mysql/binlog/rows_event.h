#pragma once

#include "core/event.h"
#include "sources/mysql/binlog/table_map.h"

namespace tidemark::mysql {

// Reads the rows of one event after another. Throws UnreadableEvent.
class RowsEvent {
 public:
  static std::uint64_t table_id(const BinlogEvent& event) { return Bytes{event.body}.number(6); }
  static Op op_of(const BinlogEvent& event);

  // False if its rows lack columns, as under a binlog_row_image that is not FULL. The event's bytes
  // and the map must last until the last row is read.
  [[nodiscard]] bool open(const BinlogEvent& event, const TableMap& map);
  [[nodiscard]] bool has_more() const { return !in_.empty(); }
  // Its rows are valid until the next call.
  Event next();

 private:
  Row read_image(RowText& row, bool may_have_edits);

  const TableMap* map_ = nullptr;
  Op op_ = Op::Insert;
  bool may_have_edits_ = false;
  std::string inflated_;
  Bytes in_{{}};
  RowText old_;
  RowText new_;
  // The last image's JSON values, for edits to start from.
  std::vector<std::string_view> documents_;
};

}  // namespace tidemark::mysql
