#include "sinks/postgres/replica_copy.h"

#include <fmt/core.h>

#include "core/text.h"
#include "format/canonical_json.h"
#include "pgwire/copy_text.h"
#include "sinks/postgres/sharing.h"

namespace tidemark::replica {
namespace {

// As MySQL spells a TIME.
std::string as_hours(const std::string& interval) {
  return fmt::format(
      "CASE WHEN {0} < '0' THEN '-' ELSE '' END || to_char(floor(abs(extract(epoch FROM {0})) / "
      "3600), 'FM900') ||"
      " substr((abs(extract(epoch FROM {0})) % 3600 * interval '1 s')::time::text, 3)",
      interval);
}

class ReplicaCopy final : public TableCopy {
 public:
  ReplicaCopy(const ReplicaSettings& settings, const SinkContext& context, const SinkTable& table)
      : sql_{settings.endpoint, postgres::Connection::Mode::Sql, context.stop},
        shape_{table.shape},
        progress_table_{settings.progress_table},
        writer_{settings.writer(context)},
        sharing_{settings, context},
        target_{Target::find(sql_, settings.name_of(table))} {
    const std::optional<Target>& target = target_;
    if (!target) return;
    std::vector<std::string> columns;
    for (const Column& column : shape_->columns) {
      const auto field = target->fields.find(column.name);
      columns.push_back(field == target->fields.end() ? "NULL"
                                                      : as_in_source(column, field->second));
    }
    select_ = fmt::format("SELECT {} FROM {} AS t", join(columns), target->only());
    std::vector<std::string> arrays;
    std::vector<std::string> conditions;
    for (const std::size_t i : shape_->key) {
      const auto field = target->fields.find(shape_->columns[i].name);
      if (field == target->fields.end()) return;
      // Several texts can be one uuid or number, and then there is no telling which was the key.
      const Column& column = shape_->columns[i];
      tells_keys_ = tells_keys_ &&
                    (column.type->kind != TypeKind::Text || prints_alike(column, field->second));
      arrays.push_back(fmt::format("unnest(${0}::text[]) AS c{0}", arrays.size() + 1));
      conditions.push_back(fmt::format("t.{} {} u.c{}::{}", quote_identifier(field->first),
                                       field->second.equals, arrays.size(), field->second.type));
    }
    by_key_ = fmt::format("{}, (SELECT {}) AS u WHERE {}", select_, join(arrays),
                          join(conditions, " AND "));
  }

  [[nodiscard]] bool tells_keys() const override { return tells_keys_; }
  [[nodiscard]] bool is_shared() const override {
    if (!target_) return false;
    const Writers writers{sql_, progress_table_, writer_};
    return sharing_.reason(writers, *target_, writers.claim_on(sql_, *target_)).has_value();
  }
  std::string id_of(Row row) override { return pack(row, shape_->key); }

  // The type jsonb has an order and a spacing of its own, so both sides' documents are respelled.
  Row spell(Row row) override {
    const auto column = shape_->bson_column();
    if (!column || !row[*column].has_text()) return row;
    document_ = canonical_json(row[*column].text());
    values_.assign(row.begin(), row.end());
    values_[*column] = Value{document_};
    return values_;
  }

  void scan(const OnRow& on_row) override {
    if (select_.empty()) return;
    sql_.query(fmt::format("COPY ({}) TO STDOUT", select_), {}, postgres::kNoTimeout);
    postgres::read_copy_rows(sql_, shape_->columns.size(),
                             [&](Row row) { on_row(id_of(row), spell(row)); });
  }

  void fetch(const std::vector<std::string>& ids, const OnRow& on_row) override {
    if (by_key_.empty() || ids.empty()) {
      TableCopy::fetch(ids, on_row);
      return;
    }
    sql_.query_each(by_key_, as_arrays(ids), [&](Row row) { on_row(id_of(row), spell(row)); });
  }

 private:
  bool prints_alike(const Column& column, const Target::Field& field) {
    const auto is_one_of = [&field](std::initializer_list<std::string_view> names) {
      return std::ranges::any_of(names, [&field](std::string_view name) {
        return field.type == fmt::format("pg_catalog.{}", name);
      });
    };
    const TypeKind kind = column.type->kind;
    return field.exact_type == source_type_here(sql_, column) ||
           (kind == TypeKind::Integer && is_one_of({"int2", "int4", "int8"})) ||
           ((kind == TypeKind::Integer || kind == TypeKind::Text) &&
            is_one_of({"text", R"("varchar")"}));
  }

  // A wider type can print the same value another way. One that the cast back would round is not
  // the source's.
  std::string as_in_source(const Column& column, const Target::Field& field) {
    std::string value = "t." + quote_identifier(column.name);
    const bool is_foreign = !column.type->source_name.empty();
    if (is_foreign && column.type->kind == TypeKind::Time && field.scalar == "interval")
      return as_hours(value);
    if (prints_alike(column, field) ||
        (is_foreign && (field.scalar == "text" || field.scalar == "time")))
      return value;
    return fmt::format(
        "CASE WHEN {0} IS NULL THEN NULL WHEN format('%s', {0}::{1})::{2}::text = {0}::text THEN "
        "format('%s', {0}::{1}) ELSE {0}::text END",
        value, source_type_here(sql_, column), field.exact_type);
  }

  mutable postgres::Connection sql_;
  std::shared_ptr<const Table> shape_;
  TableName progress_table_;
  std::string writer_;
  Sharing sharing_;
  std::optional<Target> target_;
  // Empty if the table is missing.
  std::string select_;
  std::string by_key_;
  bool tells_keys_ = true;
  std::string document_;
  std::vector<Value> values_;
};

}  // namespace

std::unique_ptr<TableCopy> read_replica(const ReplicaSettings& settings, const SinkContext& context,
                                        const SinkTable& table) {
  return std::make_unique<ReplicaCopy>(settings, context, table);
}

}  // namespace tidemark::replica
