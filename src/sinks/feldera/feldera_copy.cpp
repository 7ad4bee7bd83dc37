#include "sinks/feldera/feldera_copy.h"

#include <algorithm>
#include <utility>

#include "format/json_members.h"
#include "sinks/feldera/canonical.h"
#include "sinks/feldera/matching.h"
#include "sinks/feldera/queries.h"
#include "sinks/feldera/table_encoder.h"

namespace tidemark::feldera {
namespace {

class InputTableCopy final : public TableCopy {
 public:
  InputTableCopy(const Endpoint& endpoint, const SinkTable& table, bool nonfinite_as_null,
                 Ownership ownership, const SinkContext& context)
      : api_{endpoint, context.stop},
        scratch_dir_{context.scratch_dir},
        inputs_{api_.input_tables()},
        target_{inputs_[match_tables({table}, inputs_).front()]},
        encoder_{table.shape, target_, nonfinite_as_null},
        mapped_{encoder_.mapped_fields()},
        ownership_{std::move(ownership)} {
    for (const auto& [column, field] : mapped_) {
      if (field->in_key) key_.push_back(column);
    }
    std::ranges::sort(key_);
    const Table& shape = *table.shape;
    // CHAR forgets trailing spaces.
    const auto is_padded_key = [](const auto& entry) {
      return entry.second->in_key && entry.second->type.name == "CHAR";
    };
    tells_keys_ = std::ranges::none_of(mapped_, is_padded_key) && !key_.empty() &&
                  key_ == shape.key && std::ranges::all_of(key_, [&](std::size_t i) {
                    return shape.columns[i].type->kind == TypeKind::Integer ||
                           shape.columns[i].type->kind == TypeKind::Text;
                  });
  }

  [[nodiscard]] bool tells_keys() const override { return tells_keys_; }
  [[nodiscard]] bool is_shared() const override {
    return ownership_.why_shared(target_, api_.latest_stats()).has_value();
  }

  std::string id_of(Row row) override {
    if (tells_keys_) return pack(row, key_);
    return id_from(spell(row));
  }

  Row spell(Row row) override {
    encoded_.clear();
    try {
      encoder_.encode_row(row, encoded_);
    } catch (const RowRefused&) {
      // The row was set aside as a dead letter, so Feldera lacks it or has an older version.
      values_.assign(row.begin(), row.end());
      values_.emplace_back(std::string_view{"refused"});
      return values_;
    }
    return values_of(encoded_.view());
  }

  void scan(const OnRow& on_row) override {
    std::vector<const Field*> fields(mapped_.size());
    std::ranges::transform(mapped_, fields.begin(), [](const auto& entry) { return entry.second; });
    RecordFile rows = list_rows(api_, target_, fields, scratch_dir_);
    // Refreshed for is_shared(): the stats show a writer who joined during the listing, and the
    // notes show whether our own first rows have been sent since.
    api_.stats();
    ownership_.reload();
    while (const auto row = rows.read_next()) {
      const Row values = values_of(*row);
      on_row(id_from(values), values);
    }
  }

 private:
  [[nodiscard]] std::string id_from(Row values) const {
    return (tells_keys_ || key_.empty() ? "" : "?") + pack(values, key_);
  }

  Row values_of(std::string_view object) {
    texts_.assign(encoder_.shape().columns.size(), {});
    values_.assign(texts_.size(), Value{});
    const std::vector<std::string_view> parts = split_json(object);
    for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
      const auto mapped =
          std::ranges::find(mapped_, unquoted_json(parts[i]),
                            [](const auto& entry) { return entry.second->name.text; });
      if (mapped == mapped_.end() || parts[i + 1] == "null") continue;
      std::string& text = texts_[mapped->first] = canonical(parts[i + 1], mapped->second->type);
      if (mapped->second->type.name == "CHAR") text.erase(text.find_last_not_of(' ') + 1);
      values_[mapped->first] = Value{text};
    }
    return values_;
  }

  Api api_;
  std::filesystem::path scratch_dir_;
  std::vector<InputTable> inputs_;
  const InputTable& target_;
  TableEncoder encoder_;
  std::vector<std::pair<std::size_t, const Field*>> mapped_;
  Ownership ownership_;
  std::vector<std::size_t> key_;
  bool tells_keys_ = false;
  Buffer encoded_;
  std::vector<std::string> texts_;
  std::vector<Value> values_;
};

}  // namespace

std::unique_ptr<TableCopy> read_input_table(const Endpoint& endpoint, const SinkTable& table,
                                            bool nonfinite_as_null, const Ownership& ownership,
                                            const SinkContext& context) {
  return std::make_unique<InputTableCopy>(endpoint, table, nonfinite_as_null, ownership, context);
}

}  // namespace tidemark::feldera
