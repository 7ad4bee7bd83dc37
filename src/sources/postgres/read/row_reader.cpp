#include "sources/postgres/read/row_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "pgwire/key_match.h"
#include "sources/postgres/catalog/catalog_look.h"
#include "sources/postgres/server.h"

namespace tidemark::postgres {
namespace {

std::string column_list(const Table& table, const std::vector<std::size_t>& columns) {
  if (columns.empty()) return "xmin, cmin, xmax";
  std::vector<std::string> names;
  names.reserve(columns.size());
  for (const std::size_t i : columns) names.push_back(quote_identifier(table.columns[i].name));
  return join(names);
}

}  // namespace

std::optional<Row> RowReader::complete(const Event& event, const std::vector<std::size_t>& holes) {
  if (holes.empty()) return event.new_row;
  if (event.table->key.empty()) {
    throw UnusableChange{
        event.table->name,
        fmt::format("an update of {} lacks a value, and there is no key to read it by",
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

// A change under a savepoint has an xid of its own, which the stream does not give. One command
// writes a row once, so the version of a transaction's first command had none of it before. cmin
// shares its field with cmax, and so says that only while xmax is unset.
SourceRows::LastWriter RowReader::last_writer(const Event& event) {
  const std::optional<Xid> xid = event.transaction->xid;
  const Result result = select_by_key(event, {});
  if (!xid || result.empty() || result.front().text(0) != std::to_string(*xid))
    return LastWriter::MayBeAnother;
  return result.front().text(1) == "0" && result.front().text(2) == "0"
             ? LastWriter::TheEvent
             : LastWriter::ItsTransaction;
}

Result RowReader::select_by_key(const Event& event, const std::vector<std::size_t>& columns) {
  const Table& table = *event.table;
  const auto cause = [&](std::string_view why) {
    return fmt::format("cannot read {} of {} again: {}", column_list(table, columns),
                       table.name.text(), why);
  };
  std::vector<std::string> key;
  key.reserve(table.key.size());
  for (const std::size_t i : table.key) key.emplace_back(event.new_row[i].text());
  const auto select_from = [&](const Table& named) {
    return sql_.get().query(
        fmt::format("SELECT {} FROM {}{} WHERE {}", column_list(named, columns),
                    named.partitioned ? "" : "ONLY ", named.name.sql(), key_condition(named)),
        key);
  };
  try {
    if (table.oid == 0) return select_from(table);
    // By now its name may be a hidden column's.
    const Table& named = as_named_now(table);
    if (std::ranges::any_of(columns, [&](auto i) { return named.columns[i].identity.number == 0; }))
      throw UnusableChange{event.table->name,
                           cause("it has been dropped, or cannot be identified")};
    Result result = select_from(named);
    if (comes_from(result, table, columns)) return result;
    throw RetryError{cause("it has been renamed or dropped")};
  } catch (const SqlError& error) {
    if (is_bad_text(error)) {
      throw RowRefused{cause(error.message()), "correct that value in the source"};
    }
    if (error.sqlstate() == kInsufficientPrivilege) {
      throw StopError{
          cause(error.message()),
          fmt::format("GRANT SELECT ON {} TO {};", table.name.sql(), quoted_role(sql_.get()))};
    }
    if (table.oid != 0 &&
        (error.sqlstate() == kUndefinedTable || error.sqlstate() == kUndefinedColumn))
      throw RetryError{cause(error.message())};
    throw UnusableChange{event.table->name, cause(error.message())};
  }
}

// A later rename ends the session, and the next one asks again.
const Table& RowReader::as_named_now(const Table& table) {
  auto& [shape, renamed] = renamed_[table.id];
  if (shape.get() == &table) return *renamed;
  const CatalogLook look = look_at_columns(sql_.get(), {table.oid}, "", "");
  if (!look.tables.contains(table.oid))
    throw UnusableChange{table.name, fmt::format("{} has been dropped", table.name.text())};
  const CatalogLook::Relation& now = look.tables.at(table.oid);
  renamed = std::make_shared<Table>(table);
  renamed->name = now.name;
  for (Column& column : renamed->columns) {
    const auto found =
        std::ranges::find(now.attributes, column.identity.number, &CatalogLook::Attribute::number);
    if (found == now.attributes.end()) continue;
    column.name = found->name;
    if (found->dropped) column.identity.number = 0;
  }
  shape = table.shared_from_this();
  return *renamed;
}

const std::string& RowReader::key_condition(const Table& table) {
  auto& [shape, condition] = key_conditions_[table.id];
  if (shape.get() == &table) return condition;
  auto match =
      key_match(sql_.get(), table, "", [](std::size_t i) { return fmt::format("${}", i + 1); });
  if (!match) {
    throw UnusableChange{
        table.name,
        fmt::format(
            "cannot find a row of {} again: a column of its key has been renamed or dropped",
            table.name.text())};
  }
  condition = std::move(*match);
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
