#include "sinks/postgres/replica_copy.h"

#include <fmt/core.h>

#include "core/text.h"
#include "postgres/copy_text.h"
#include "sinks/postgres/target.h"

namespace tidemark::replica {
namespace {

class ReplicaCopy final : public TableCopy {
 public:
  ReplicaCopy(const std::string& url, const TableName& name, std::shared_ptr<const Table> shape,
              const std::stop_token& stop)
      : sql_{url, postgres::Connection::Mode::Sql, stop}, shape_{std::move(shape)} {
    const std::optional<Target> target = Target::find(sql_, name);
    if (!target) return;
    std::vector<std::string> columns;
    for (const Column& column : shape_->columns) {
      const auto field = target->fields.find(column.name);
      // A wider type can print the same value another way.
      const std::string type = source_type_here(sql_, column);
      const bool prints_alike = field == target->fields.end() || field->second.exact_type == type ||
                                column.type->kind == TypeKind::Text ||
                                column.type->kind == TypeKind::Integer;
      columns.push_back(field == target->fields.end() ? "NULL"
                                                      : "t." + quote_identifier(column.name) +
                                                            (prints_alike ? "" : "::" + type));
    }
    select_ = fmt::format("SELECT {} FROM {} AS t", join(columns), target->only());
    std::vector<std::string> arrays;
    std::vector<std::string> conditions;
    for (const std::size_t i : shape_->key) {
      const auto field = target->fields.find(shape_->columns[i].name);
      if (field == target->fields.end()) return;
      arrays.push_back(fmt::format("unnest(${0}::text[]) AS c{0}", arrays.size() + 1));
      conditions.push_back(fmt::format("t.{} = u.c{}::{}", quote_identifier(field->first),
                                       arrays.size(), field->second.type));
    }
    by_key_ = fmt::format("{}, (SELECT {}) AS u WHERE {}", select_, join(arrays),
                          join(conditions, " AND "));
  }

  std::string id_of(Row row) override { return pack(row, shape_->key); }
  Row spell(Row row) override { return row; }

  void scan(const OnRow& on_row) override {
    if (select_.empty()) return;
    sql_.query(fmt::format("COPY ({}) TO STDOUT", select_), {}, postgres::kNoTimeout);
    postgres::read_copy_rows(sql_, shape_->columns.size(),
                             [&](Row row) { on_row(id_of(row), row); });
  }

  void fetch(const std::vector<std::string>& ids, const OnRow& on_row) override {
    if (by_key_.empty() || ids.empty()) {
      TableCopy::fetch(ids, on_row);
      return;
    }
    sql_.query_each(by_key_, as_arrays(ids), [&](Row row) { on_row(id_of(row), row); });
  }

 private:
  postgres::Connection sql_;
  std::shared_ptr<const Table> shape_;
  // Empty if the table is missing.
  std::string select_;
  std::string by_key_;
};

}  // namespace

std::unique_ptr<TableCopy> read_replica(const std::string& url, const TableName& name,
                                        std::shared_ptr<const Table> shape,
                                        const std::stop_token& stop) {
  return std::make_unique<ReplicaCopy>(url, name, std::move(shape), stop);
}

}  // namespace tidemark::replica
