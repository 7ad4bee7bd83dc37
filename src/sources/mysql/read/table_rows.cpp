#include "sources/mysql/read/table_rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/packed_row.h"
#include "core/text.h"

namespace tidemark::mysql {
namespace {

std::vector<std::size_t> all_places(const CatalogTable& table) {
  std::vector<std::size_t> places(table.columns.size());
  std::iota(places.begin(), places.end(), 0);
  return places;
}

std::vector<std::size_t> sorted(std::vector<std::size_t> places) {
  std::ranges::sort(places);
  return places;
}

template <typename Of>
auto for_columns(const CatalogTable& table, const std::vector<std::size_t>& places, Of of) {
  std::vector<decltype(of(table.columns.front()))> all;
  all.reserve(places.size());
  for (const std::size_t place : places) all.push_back(of(table.columns[place]));
  return all;
}

ColumnType type_in_catalog(const CatalogColumn& column) {
  return column.type().value_or(ColumnType{});
}

std::string select_list(const CatalogTable& table, const std::vector<std::size_t>& places) {
  return join(for_columns(table, places, [](const CatalogColumn& column) {
    return selected_as(type_in_catalog(column), column.name);
  }));
}

}  // namespace

KeySql::KeySql(const CatalogTable& table, const std::vector<std::string>& columns) {
  for (const std::string& name : columns) {
    const auto column = std::ranges::find(table.columns, name, &CatalogColumn::name);
    ensure(column != table.columns.end(), "a key is made of its table's columns");
    types_.push_back(type_in_catalog(*columns_.emplace_back(&*column)));
  }
}

std::optional<std::vector<std::string>> KeySql::literals(const std::string& key) const {
  const std::vector<Value> values = unpack(key);
  std::vector<std::string> all;
  for (std::size_t i = 0;
       values.size() == columns_.size() && i < values.size() && values[i].has_text(); ++i) {
    if (auto literal = literal_of(types_[i], columns_[i]->collation, values[i].text()))
      all.push_back(std::move(*literal));
  }
  return all.size() == columns_.size() ? std::optional{all} : std::nullopt;
}

std::string KeySql::list(std::span<const std::string> keys) const {
  std::vector<std::string> rows;
  for (const std::string& key : keys) {
    if (const auto values = literals(key)) rows.push_back(join(*values));
  }
  if (rows.empty()) rows.push_back(join(std::vector<std::string>(columns_.size(), "NULL")));
  return '(' + join(rows, "), (") + ')';
}

std::string KeySql::any_of(std::span<const std::string> keys) const {
  std::vector<std::string> names(columns_.size());
  std::ranges::transform(columns_, names.begin(),
                         [](const CatalogColumn* column) { return backquoted(column->name); });
  return fmt::format("({}) IN ({})", join(names), list(keys));
}

// The server would not use the index for a comparison of rows.
std::string KeySql::compared(const std::string& key, std::span<const std::size_t> order,
                             const char* before_last, const char* at_last) const {
  const auto values = literals(key);
  if (!values) throw RetryError{"the key has changed its type"};
  std::vector<std::string> cases;
  std::string equal;
  for (const std::size_t i : order) {
    const std::string name = backquoted(columns_[i]->name);
    cases.push_back(fmt::format("{}{} {} {}", equal, name,
                                i == order.back() ? at_last : before_last, (*values)[i]));
    equal += fmt::format("{} = {} AND ", name, (*values)[i]);
  }
  return '(' + join(cases, " OR ") + ')';
}

std::string KeySql::above(const std::string& key, std::span<const std::size_t> order) const {
  return compared(key, order, ">", ">");
}

std::string KeySql::up_to(const std::string& key, std::span<const std::size_t> order) const {
  return compared(key, order, "<", "<=");
}

TableRows::TableRows(const MySqlSurvey& survey, TableId table)
    : survey_{survey},
      table_{survey.tables[table]},
      described_{survey.table_read_for(table)},
      key_{sorted(described_.key())},
      keys_{described_,
            for_columns(described_, key_, [](const CatalogColumn& column) { return column.name; })},
      key_values_{for_columns(described_, key_, type_in_catalog), *survey.charsets},
      values_{for_columns(described_, all_places(described_), type_in_catalog), *survey.charsets} {
  for (const std::size_t column : described_.key())
    order_.push_back(std::ranges::find(key_, column) - key_.begin());
}

std::string TableRows::clauses(const KeyRange& range) const {
  std::vector<std::string> conditions{"TRUE"};
  if (!range.after.empty()) conditions.push_back(keys_.above(range.after, order_));
  if (!range.through.empty()) conditions.push_back(keys_.up_to(range.through, order_));
  if (!range.condition.empty()) conditions.push_back('(' + range.condition + "\n)");
  return fmt::format(
      " WHERE {} ORDER BY {}{}", join(conditions, " AND "),
      join(for_columns(described_, described_.key(),
                       [](const CatalogColumn& column) { return backquoted(column.name); })),
      range.limit == 0 ? "" : fmt::format(" LIMIT {}", range.limit));
}

// The select keeps DDL out until the transaction ends. By now a column's name may be a hidden
// one's.
void TableRows::require_unaltered(Connection& sql) const {
  sql.require_server(survey_.server.identity());
  try {
    sql.query(fmt::format("SELECT 1 FROM {} LIMIT 0", backquoted(described_.name)));
    if (read_definition(sql, described_.name) == described_.definition) return;
  } catch (const ServerError& error) {
    if (!error.is_about_unknown_name() && !error.is_denial()) throw;
  }
  survey_.is_suspect = true;
  throw RetryError{fmt::format("table {} has been altered", described_.name.text())};
}

void TableRows::in_transaction(Connection& sql, const std::function<void()>& work) const {
  for (bool has_lock = false; !has_lock;) {
    sql.query("START TRANSACTION READ ONLY");
    try {
      require_unaltered(sql);
      has_lock = true;
    } catch (const LockBusy&) {
      sql.query("ROLLBACK");
    }
  }
  work();
  sql.query("COMMIT");
}

void TableRows::select(Connection& sql, const std::string& clauses, const OnRow& on_row) {
  const bool is_whole = !table_.is_document();
  std::vector<Value> document(is_whole ? 0 : table_.shape->columns.size());
  sql.each(fmt::format("SELECT {} FROM {}{}",
                       select_list(described_, is_whole ? all_places(described_) : key_),
                       backquoted(described_.name), clauses),
           [&](Row selected) {
             if (is_whole) {
               on_row(values_.spell(selected));
               return;
             }
             const Row key = key_values_.spell(selected);
             for (std::size_t i = 0; i < key.size(); ++i) document[table_.key[i]] = key[i];
             on_row(document);
           });
}

void TableRows::read(Connection& sql, const KeyRange& range, const OnRow& on_row) {
  in_transaction(sql, [&] { select(sql, key_.empty() ? "" : clauses(range), on_row); });
}

void TableRows::read(Connection& sql, std::span<const std::string> keys, const OnRow& on_row) {
  in_transaction(sql, [&] { select(sql, " WHERE " + keys_.any_of(keys), on_row); });
}

void TableRows::read_whole(Connection& sql, const OnRow& on_row) {
  require_unaltered(sql);
  select(sql, "", on_row);
}

std::string TableRows::key_further(Connection& sql, const std::string& after, std::size_t rows) {
  std::string key;
  in_transaction(sql, [&] {
    sql.each(
        fmt::format("SELECT {} FROM {}{} OFFSET {}", select_list(described_, key_),
                    backquoted(described_.name), clauses({.after = after, .limit = 1}), rows - 1),
        [&](Row selected) { key = pack(key_values_.spell(selected)); });
  });
  return key;
}

}  // namespace tidemark::mysql
