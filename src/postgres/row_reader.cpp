#include "postgres/row_reader.h"

#include <fmt/core.h>

#include "core/text.h"
#include "postgres/key_match.h"
#include "postgres/transactions.h"

namespace tidemark::postgres {

std::optional<Row> RowReader::complete(const Event& event, const std::vector<std::size_t>& holes) {
  if (holes.empty()) return event.new_row;
  if (event.table->key.empty()) {
    throw GapError{fmt::format("an update of {} lacks a value, and there is no key to read it by",
                               event.table->name.text())};
  }

  if (event.transaction->xid) wait_until_visible(*event.transaction->xid);
  const Result result = select_by_key(event, holes);
  if (result.empty()) return std::nullopt;

  row_.assign(event.new_row.begin(), event.new_row.end());
  fetched_.resize(holes.size());
  for (std::size_t i = 0; i < holes.size(); ++i) {
    const int column = static_cast<int>(i);
    fetched_[i] = result.front().text(column);
    row_[holes[i]] = result.front().is_null(column) ? Value{Value::Kind::Null} : Value{fetched_[i]};
  }
  return row_;
}

Result RowReader::select_by_key(const Event& event, const std::vector<std::size_t>& columns) {
  const Table& table = *event.table;
  std::vector<std::string> names;
  std::vector<std::string> key;
  names.reserve(columns.size());
  key.reserve(table.key.size());
  for (const std::size_t i : columns) names.push_back(quote_identifier(table.columns[i].name));
  for (const std::size_t i : table.key) key.emplace_back(event.new_row[i].text());
  try {
    const std::string query =
        fmt::format("SELECT {} FROM {}{} WHERE {}", join(names), table.partitioned ? "" : "ONLY ",
                    table.name.sql(), key_condition(table));
    return sql_.get().query(query, key);
  } catch (const SqlError& error) {
    const std::string cause = fmt::format("cannot read {} of {} again: {}", join(names),
                                          table.name.text(), error.message());
    if (error.sqlstate() != kInsufficientPrivilege) throw GapError{cause};
    throw StopError{cause, fmt::format("GRANT SELECT ON {} to Tidemark's role", table.name.sql())};
  }
}

const std::string& RowReader::key_condition(const Table& table) {
  auto& [shape, condition] = key_conditions_[table.id];
  if (shape.get() == &table) return condition;
  condition =
      key_match(sql_.get(), table, "", [](std::size_t i) { return fmt::format("${}", i + 1); });
  shape = table.shared_from_this();
  return condition;
}

// Until then the row would seem to be gone, or to have its old values.
void RowReader::wait_until_visible(Xid xid) {
  if (known_visible_ == xid) return;
  postgres::wait_until_visible(sql_.get(), {xid}, stop_);
  known_visible_ = xid;
}

}  // namespace tidemark::postgres
