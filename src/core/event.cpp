#include "core/event.h"

#include <algorithm>

#include "core/error.h"

namespace tidemark {

std::string_view op_name(Op op) {
  switch (op) {
    case Op::Read: return "read";
    case Op::Insert: return "insert";
    case Op::Update: return "update";
    case Op::Delete: return "delete";
    case Op::Truncate: return "truncate";
    case Op::Message: return "message";
    case Op::Begin: return "begin";
    case Op::Commit: return "commit";
    case Op::Outbox: return "outbox";
    case Op::Loaded: return "loaded";
    case Op::Schema: return "schema";
  }
  broken_invariant("every op has a name");
}

std::vector<std::size_t> Event::unchanged_columns() const {
  std::vector<std::size_t> columns;
  for (std::size_t i = 0; i < new_row.size(); ++i) {
    if (new_row[i].kind() == Value::Kind::Unchanged) columns.push_back(i);
  }
  return columns;
}

bool Event::changes(std::span<const std::size_t> columns) const {
  if (op != Op::Update || old_row.empty()) return false;
  return std::ranges::any_of(columns, [this](std::size_t i) {
    return old_row[i].is_known() && new_row[i].is_known() &&
           (old_row[i].kind() != new_row[i].kind() || old_row[i].text() != new_row[i].text());
  });
}

Row Event::row_before(std::vector<Value>& space) const {
  if (op != Op::Update || !old_row.empty()) return old_row;
  space.assign(new_row.size(), Value{Value::Kind::Absent});
  for (const std::size_t column : table->key) space[column] = new_row[column];
  return space;
}

std::string defect_text(const Event& event) {
  const Table& table = *event.table;
  if (event.defect == Defect::Unevaluated)
    return "an expression failed on it, and no key can find its row again";
  if (event.defect == Defect::PartialTruncate) {
    return "some but not all partitions of " + table.name.text() +
           " were truncated, and the server does not say which rows went";
  }
  const auto missing = std::ranges::find_if(table.key, [&](std::size_t column) {
    return !event.keyed_row()[column].is_known() ||
           (!event.old_row.empty() && !event.old_row[column].is_known());
  });
  return (event.op == Op::Delete ? "a delete of " : "an update of ") + table.name.text() +
         " lacks key column " +
         (missing == table.key.end() ? "values"
                                     : display_identifier(table.columns[*missing].name)) +
         ", because the replica identity of the table or of one of its partitions did not hold it";
}

}  // namespace tidemark
