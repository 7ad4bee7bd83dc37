#include "postgres/row_reader.h"

#include <fmt/core.h>

#include "core/text.h"
#include "os/wait.h"
#include "postgres/server.h"

namespace tidemark::postgres {
namespace {

Result select_by_key(Connection& sql, const Event& event, const std::vector<std::size_t>& wanted) {
  const Table& table = *event.table;
  std::vector<std::string> columns;
  std::vector<std::string> conditions;
  std::vector<std::string> key;
  columns.reserve(wanted.size());
  for (const std::size_t i : wanted) columns.push_back(quote_identifier(table.columns[i].name));
  for (const std::size_t i : table.key) {
    key.emplace_back(event.new_row[i].text());
    conditions.push_back(
        fmt::format("{} = ${}", quote_identifier(table.columns[i].name), key.size()));
  }
  try {
    return sql.query(
        fmt::format("SELECT {} FROM {}{} WHERE {}", join(columns), table.partitioned ? "" : "ONLY ",
                    table.name.sql(), join(conditions, " AND ")),
        key);
  } catch (const SqlError& error) {
    const std::string cause = fmt::format("cannot read {} of {} again: {}", join(columns),
                                          table.name.text(), error.message());
    if (error.sqlstate() != kInsufficientPrivilege) throw GapError{cause};
    throw StopError{cause, fmt::format("GRANT SELECT ON {} to Tidemark's role", table.name.sql())};
  }
}

}  // namespace

std::optional<Row> RowReader::complete(const Event& event) {
  std::vector<std::size_t> holes;
  for (std::size_t i = 0; i < event.new_row.size(); ++i) {
    if (event.new_row[i].kind() == Value::Kind::Unchanged) holes.push_back(i);
  }
  if (holes.empty()) return event.new_row;
  if (event.table->key.empty()) {
    throw GapError{fmt::format("an update of {} lacks a value, and there is no key to read it by",
                               event.table->name.text())};
  }

  if (event.transaction->xid) wait_until_visible(*event.transaction->xid);
  const Result result = select_by_key(sql_.get(), event, holes);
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

// Until then the row would seem to be gone, or to have its old values.
void RowReader::wait_until_visible(Xid xid) {
  if (known_visible_ == xid) return;
  while (is_still_invisible(sql_.get(), xid)) {
    if (!sleep_unless_stopped(std::chrono::milliseconds{10}, stop_)) throw Cancelled{};
  }
  known_visible_ = xid;
}

}  // namespace tidemark::postgres
