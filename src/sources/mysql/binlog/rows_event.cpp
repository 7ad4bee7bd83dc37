#include "sources/mysql/binlog/rows_event.h"

#include <algorithm>

#include "sources/mysql/values/binary_json.h"

namespace tidemark::mysql {

Op RowsEvent::op_of(const BinlogEvent& event) {
  using enum EventType;
  switch (event.type) {
    case WriteRows1:
    case WriteRows:
    case CompressedWriteRows: return Op::Insert;
    case DeleteRows1:
    case DeleteRows:
    case CompressedDeleteRows: return Op::Delete;
    default: return Op::Update;
  }
}

bool RowsEvent::open(const BinlogEvent& event, const TableMap& map) {
  in_ = Bytes{{}};
  Bytes in{event.body};
  // The table's id, and flags.
  in.take(8);
  // MySQL's events have extra data, whose length counts itself.
  if (event.type >= EventType::WriteRows && event.type <= EventType::PartialUpdateRows)
    in.take(in.number(2) - 2);
  const std::size_t count = map.columns.size();
  if (count == 0 || in.packed() != count) return false;
  op_ = op_of(event);
  for (int image = op_ == Op::Update ? 2 : 1; image > 0; --image) {
    const std::string_view present = in.take((count + 7) / 8);
    for (std::size_t i = 0; i < count; ++i) {
      if (!bit_at(present, i)) return false;
    }
  }
  map_ = &map;
  may_have_edits_ = event.type == EventType::PartialUpdateRows;
  documents_.resize(count);
  inflated_ = event.type >= EventType::CompressedWriteRows ? inflated(in.rest()) : "";
  in_ = inflated_.empty() ? in : Bytes{inflated_};
  return true;
}

Event RowsEvent::next() {
  Event change{.op = op_};
  if (op_ != Op::Insert) change.old_row = read_image(old_, false);
  if (op_ != Op::Delete) change.new_row = read_image(new_, may_have_edits_);
  return change;
}

Row RowsEvent::read_image(RowText& row, bool may_have_edits) {
  const std::vector<LoggedColumn>& columns = map_->columns;
  const auto is_json = [](const LoggedColumn& column) {
    return column.type.family == Family::Json;
  };
  // One bit for each JSON column says that it holds edits, and not a value.
  const bool has_edits = may_have_edits && (in_.packed() & 1U) != 0;
  const std::string_view edited =
      in_.take(has_edits ? (std::ranges::count_if(columns, is_json) + 7) / 8 : 0);
  const std::string_view nulls = in_.take((columns.size() + 7) / 8);
  row.begin(columns.size());
  for (std::size_t i = 0, documents = 0; i < columns.size(); ++i) {
    const LoggedColumn& column = columns[i];
    const bool is_edit = has_edits && is_json(column) && bit_at(edited, documents++);
    if (bit_at(nulls, i)) {
      row.add(Value{});
      documents_[i] = {};
    } else if (!is_json(column)) {
      read_logged_value(column, in_, row);
    } else if (is_edit) {
      write_edited_json(row.write(), documents_[i], in_.take(in_.number(4)));
    } else {
      write_json(row.write(), documents_[i] = in_.take(in_.number(column.width)));
    }
  }
  return row.finish();
}

}  // namespace tidemark::mysql
