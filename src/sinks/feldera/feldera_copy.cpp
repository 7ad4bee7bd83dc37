#include "sinks/feldera/feldera_copy.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "format/json_members.h"
#include "sinks/feldera/matching.h"
#include "sinks/feldera/queries.h"
#include "sinks/feldera/table_encoder.h"

namespace tidemark::feldera {
namespace {

std::string without_trailing_zeros(std::string text) {
  if (text.find('.') == std::string::npos) return text;
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

// Both sides are in ingress's spelling, which still allows one value several.
std::string canonical(std::string_view written, const SqlType& type) {
  if (written == "null") return {'\0'};
  if (type.component && written.starts_with('[')) {
    std::vector<std::string> items;
    for (const std::string_view item : split_json(written))
      items.push_back(canonical(item, *type.component));
    return fmt::format("[{}]", join(items, "\x1F"));
  }
  if (type.name == "VARIANT" || type.is_binary())
    return nlohmann::json::parse(written, nullptr, false).dump();
  std::string text = unquoted_json(written);
  if (type.name == "DECIMAL") return without_trailing_zeros(std::move(text));
  if (type.name == "REAL") return fmt::format("{}", std::strtof(text.c_str(), nullptr));
  if (type.name == "DOUBLE") return fmt::format("{}", std::strtod(text.c_str(), nullptr));
  if (type.name == "CHAR") return text.substr(0, text.find_last_not_of(' ') + 1);
  if (!type.name.starts_with("TIME")) return text;
  std::ranges::replace(text, ' ', 'T');
  return without_trailing_zeros(text.substr(0, text.find_first_of("Z+", 1)));
}

class InputTableCopy final : public TableCopy {
 public:
  InputTableCopy(const Endpoint& endpoint, const SinkTable& table, bool nonfinite_as_null,
                 const SinkContext& context)
      : api_{endpoint, context.stop},
        scratch_dir_{context.scratch_dir},
        inputs_{api_.input_tables()},
        target_{inputs_[match_tables({table}, inputs_).front()]},
        encoder_{table.shape, target_, nonfinite_as_null},
        mapped_{encoder_.mapped_fields()} {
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

  std::string id_of(Row row) override {
    if (tells_keys_) return pack(row, key_);
    return id_from(spell(row));
  }

  Row spell(Row row) override {
    encoded_.clear();
    encoder_.encode_row(row, encoded_);
    return values_of(encoded_.view());
  }

  void scan(const OnRow& on_row) override {
    std::vector<const Field*> fields(mapped_.size());
    std::ranges::transform(mapped_, fields.begin(), [](const auto& entry) { return entry.second; });
    RecordFile rows = list_rows(api_, target_, fields, scratch_dir_);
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
      values_[mapped->first] =
          Value{texts_[mapped->first] = canonical(parts[i + 1], mapped->second->type)};
    }
    return values_;
  }

  Api api_;
  std::filesystem::path scratch_dir_;
  std::vector<InputTable> inputs_;
  const InputTable& target_;
  TableEncoder encoder_;
  std::vector<std::pair<std::size_t, const Field*>> mapped_;
  std::vector<std::size_t> key_;
  bool tells_keys_ = false;
  Buffer encoded_;
  std::vector<std::string> texts_;
  std::vector<Value> values_;
};

}  // namespace

std::unique_ptr<TableCopy> read_input_table(const Endpoint& endpoint, const SinkTable& table,
                                            bool nonfinite_as_null, const SinkContext& context) {
  return std::make_unique<InputTableCopy>(endpoint, table, nonfinite_as_null, context);
}

}  // namespace tidemark::feldera
