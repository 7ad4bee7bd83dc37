#include "sinks/postgres/statements.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "core/text.h"
#include "core/units.h"
#include "format/buffer.h"
#include "sinks/postgres/column_fit.h"

namespace tidemark::replica {
namespace {

using postgres::StatementQueue;

std::optional<std::string_view> parameter_of(Value value) {
  return value.has_text() ? std::optional{value.text()} : std::nullopt;
}

// Whether the text has a backslash or a control character. Eight bytes are tested at once:
// subtracting borrows into a byte's top bit exactly when that byte was smaller.
bool may_need_copy_escapes(std::string_view text) {
  constexpr std::uint64_t kEachByte = 0x0101010101010101;
  if (text.size() < 8) return true;
  std::uint64_t borrows = 0;
  for (std::size_t at = 0; at < text.size(); at += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, text.data() + std::min(at, text.size() - 8), sizeof word);
    borrows |= ((word - (kEachByte * ' ')) | ((word ^ (kEachByte * '\\')) - kEachByte)) & ~word;
  }
  return (borrows & (kEachByte * 0x80)) != 0;
}

void append_copy_text(Buffer& out, Value value) {
  if (!value.has_text()) {
    out.append("\\N");
    return;
  }
  if (!may_need_copy_escapes(value.text())) {
    out.append(value.text());
    return;
  }
  char* next = out.reserve(2 * value.text().size());
  for (const char c : value.text()) {
    const bool is_break = c == '\n' || c == '\r';
    if (c == '\\' || c == '\t' || is_break) *next++ = '\\';
    *next++ = is_break ? "rn"[c == '\n' ? 1 : 0] : c;
  }
  out.advance_to(next);
}

void bind_arrays(StatementQueue& queue, const std::vector<std::size_t>& columns,
                 std::span<const Row> rows) {
  Buffer array;
  for (const std::size_t column : columns) {
    array.clear();
    array.append('{');
    for (const Row row : rows) {
      if (!row[column].has_text()) {
        array.append("NULL,");
        continue;
      }
      char* next = array.reserve((2 * row[column].text().size()) + 3);
      *next++ = '"';
      for (const char c : row[column].text()) {
        if (c == '\\' || c == '"') *next++ = '\\';
        *next++ = c;
      }
      array.advance_to(next);
      array.append("\",");
    }
    array.replace_last('}');
    queue.bind(array.view());
  }
}

template <typename TextOf>
std::string listed(const std::vector<std::size_t>& columns, TextOf text_of,
                   std::string_view separator = ", ") {
  std::vector<std::string> parts;
  parts.reserve(columns.size());
  for (const std::size_t column : columns) parts.push_back(text_of(column, parts.size() + 1));
  return join(parts, separator);
}

std::string clearing(const std::string& column) { return quote_identifier(column) + " = DEFAULT"; }

}  // namespace

Statements::Statements(const Table& shape, Target target, const std::set<std::string>& withheld)
    : shape_{shape.shared_from_this()},
      target_{std::move(target)},
      needs_order_{target_.needs_order(shape)} {
  for (std::size_t i = 0; i < shape.columns.size(); ++i) {
    if (field(i).generated) continue;
    written_.push_back(i);
    if (field(i).always_identity && std::ranges::count(shape.key, i) == 0) fixed_.push_back(i);
    if (may_cut_a_value(shape.columns[i], field(i))) may_cut_.push_back(i);
  }
  for (const std::string& column : withheld) {
    const auto found = target_.fields.find(column);
    if (found != target_.fields.end() && !found->second.generated) cleared_.push_back(column);
  }
  needs_order_ = needs_order_ || has_fixed_columns();
  const std::string names = quoted_names(shape, written_);
  const std::string insert =
      fmt::format("INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE", target_.name.sql(), names);
  const std::string rows = rows_from_arrays(written_);
  const std::string same_key = all_equal(shape.key);
  copy_ = fmt::format("COPY {} ({}) FROM STDIN", target_.name.sql(), names);
  remove_many_ = fmt::format("DELETE FROM {} AS t USING ({}) AS u WHERE {}", target_.only(),
                             rows_from_arrays(shape.key), same_key);
  if (has_fixed_columns() && !shape.key.empty()) {
    remove_outdated_ = fmt::format("DELETE FROM {} AS t USING ({}) AS u WHERE {} AND NOT ({})",
                                   target_.only(), rows, same_key, all_equal(fixed_));
  }
  if (std::ranges::count(target_.keys_without_arbiter, names_of(shape, shape.key)) == 0) {
    const auto parameter = [&](std::size_t i, std::size_t n) {
      return fmt::format("${}::{}", n, field(i).type);
    };
    upsert_one_ =
        fmt::format("{} VALUES ({}){}", insert, listed(written_, parameter), conflict_clause());
    upsert_many_ = fmt::format("{} {}{}", insert, rows, conflict_clause());
    return;
  }
  const std::string changes = assignments("u");
  const std::string update = fmt::format(", updated AS (UPDATE {} AS t SET {} FROM u WHERE {})",
                                         target_.only(), changes, same_key);
  upsert_many_ = fmt::format(
      "WITH u AS ({}){} {} SELECT * FROM u WHERE NOT EXISTS (SELECT FROM {} AS t WHERE {})", rows,
      changes.empty() ? "" : update, insert, target_.only(), same_key);
}

const Target::Field& Statements::field(std::size_t column) const {
  return target_.fields.at(shape_->columns[column].name);
}

std::string Statements::name(std::size_t column) const {
  return quote_identifier(shape_->columns[column].name);
}

// A query with one array for each column as its parameters.
std::string Statements::rows_from_arrays(const std::vector<std::size_t>& columns) const {
  const auto cast = [&](std::size_t i, std::size_t n) {
    return fmt::format("c{}::{} AS {}", n, field(i).type, name(i));
  };
  return fmt::format("SELECT {} FROM (SELECT {}) AS texts", listed(columns, cast),
                     listed(columns, [](auto, std::size_t n) {
                       return fmt::format("pg_catalog.unnest(${0}::pg_catalog.text[]) AS c{0}", n);
                     }));
}

// Of the target's row `t` and the given row `u`.
std::string Statements::all_equal(const std::vector<std::size_t>& columns) const {
  return listed(
      columns,
      [&](std::size_t i, auto) { return fmt::format("t.{0} {1} u.{0}", name(i), field(i).equals); },
      " AND ");
}

// A key that is equal may yet be spelled another way, as a citext or a numeric can be.
std::string Statements::assignments(std::string_view from) const {
  std::vector<std::size_t> assigned = written_;
  std::erase_if(assigned, [&](std::size_t i) {
    const bool has_spellings = field(i).scalar == "numeric" || field(i).scalar == "citext";
    return field(i).always_identity || (std::ranges::count(shape_->key, i) > 0 && !has_spellings);
  });
  std::vector<std::string> settings;
  std::ranges::transform(assigned, std::back_inserter(settings), [&](std::size_t i) {
    return fmt::format("{0} = {1}.{0}", name(i), from);
  });
  std::ranges::transform(cleared_, std::back_inserter(settings), clearing);
  return join(settings);
}

std::string Statements::conflict_clause() const {
  // See Layout::awaits_key for a table that has a key and no index on it.
  if (shape_->key.empty() || target_.unique_keys.empty()) return {};
  const std::string changes = assignments("excluded");
  return fmt::format(" ON CONFLICT ({}) DO {}", quoted_names(*shape_, shape_->key),
                     changes.empty() ? "NOTHING" : "UPDATE SET " + changes);
}

// TRUNCATE would have to take the tables that refer to this one with it, and they may not be ours.
// Nor can it run while checks are deferred.
std::string truncate_statement(const std::vector<const Target*>& tables) {
  const bool must_delete = std::ranges::any_of(tables, [](const Target* table) {
    return table->is_referenced || table->has_active_triggers;
  });
  std::vector<std::string> parts;
  parts.reserve(tables.size());
  for (const Target* const table : tables) {
    parts.push_back(must_delete
                        ? fmt::format("t{} AS (DELETE FROM {})", parts.size(), table->only())
                        : table->only());
  }
  return must_delete ? fmt::format("WITH {} SELECT", join(parts)) : "TRUNCATE " + join(parts);
}

bool Statements::has_fixed_columns() const { return !fixed_.empty(); }

std::optional<Statements::Cut> Statements::find_cut(Row row) const {
  for (const std::size_t i : may_cut_) {
    if (row.empty() || !row[i].has_text()) continue;
    if (std::string how = how_it_is_cut(row[i].text(), field(i)); !how.empty())
      return Cut{i, std::move(how)};
  }
  return std::nullopt;
}

void Statements::copy(postgres::Connection& sql, std::span<const Row> rows) const {
  sql.query(copy_, {}, postgres::kNoTimeout);
  Buffer text;
  for (const Row row : rows) {
    for (const std::size_t column : written_) {
      append_copy_text(text, row[column]);
      text.append(column == written_.back() ? '\n' : '\t');
    }
    if (text.size() < 64 * kKiB) continue;
    sql.write_copy(text.view());
    text.clear();
  }
  if (text.size() > 0) sql.write_copy(text.view());
  sql.end_copy();
}

void Statements::upsert(StatementQueue& queue, std::span<const Row> rows) const {
  if (!rows.empty() && !remove_outdated_.empty()) {
    bind_arrays(queue, written_, rows);
    queue.add(remove_outdated_);
  }
  if (rows.size() == 1 && !upsert_one_.empty()) {
    for (const std::size_t column : written_) queue.bind(parameter_of(rows[0][column]));
    queue.add(upsert_one_);
  } else if (!rows.empty()) {
    bind_arrays(queue, written_, rows);
    queue.add(upsert_many_);
  }
}

void Statements::remove(StatementQueue& queue, std::span<const Row> rows) const {
  if (rows.empty()) return;
  bind_arrays(queue, shape_->key, rows);
  queue.add(remove_many_);
}

void Statements::change(StatementQueue& queue, const Event& event) const {
  std::size_t parameters = 0;
  std::string condition =
      match(queue, event.old_row.empty() ? event.new_row : event.old_row, parameters);
  if (event.op == Op::Delete) {
    queue.add(fmt::format("DELETE FROM {} WHERE {}", target_.only(), condition));
    return;
  }
  std::vector<std::string> settings;
  for (const std::size_t i : written_) {
    if (!event.new_row[i].is_known()) continue;
    queue.bind(parameter_of(event.new_row[i]));
    std::string equation = fmt::format("{} = ${}::{}", name(i), ++parameters, field(i).type);
    // If the identity value has changed, the update misses, and the row is deleted and inserted.
    if (field(i).always_identity) {
      condition += " AND " + equation;
    } else {
      settings.push_back(std::move(equation));
    }
  }
  std::ranges::transform(cleared_, std::back_inserter(settings), clearing);
  queue.add(settings.empty() ? fmt::format("SELECT FROM {} WHERE {}", target_.only(), condition)
                             : fmt::format("UPDATE {} SET {} WHERE {}", target_.only(),
                                           join(settings), condition),
            true);
}

void Statements::clear(StatementQueue& queue, const std::string& column, Row row) const {
  std::size_t parameters = 0;
  const std::string condition = match(queue, row, parameters);
  queue.add(fmt::format("UPDATE {} SET {} WHERE {}", target_.only(), clearing(column), condition));
}

// Without a key, any one of the rows that are the same in every column. They are compared as text,
// since some types have no equality and others a loose one; whole numbers can use an index.
std::string Statements::match(StatementQueue& queue, Row row, std::size_t& parameters) const {
  const bool keyed = !shape_->key.empty();
  std::vector<std::string> conditions;
  for (const std::size_t i : keyed ? shape_->key : written_) {
    if (!row[i].is_known()) continue;
    queue.bind(parameter_of(row[i]));
    const Type& type = *shape_->columns[i].type;
    const bool is_exact = type.kind == TypeKind::Integer || type.standard_name == "uuid" ||
                          type.standard_name == "text";
    conditions.push_back(
        keyed || (is_exact && field(i).not_null)
            ? fmt::format("{} {} ${}::{}", name(i), field(i).equals, ++parameters, field(i).type)
            : fmt::format("{}::text IS NOT DISTINCT FROM ${}::{}::text", name(i), ++parameters,
                          field(i).exact_type));
  }
  std::string all = conditions.empty() ? "true" : join(conditions, " AND ");
  if (keyed) return all;
  const std::string_view place = target_.partitioned ? "tableoid, ctid" : "ctid";
  return fmt::format("({0}) = (SELECT {0} FROM {1} WHERE {2} LIMIT 1)", place, target_.only(), all);
}

}  // namespace tidemark::replica
