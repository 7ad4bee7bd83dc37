#include "sinks/redis/cache_copy.h"

#include "format/bson_values.h"
#include "format/json_members.h"
#include "format/json_text.h"
#include "format/malformed_value.h"
#include "sinks/keyed/collection_row.h"
#include "sinks/keyed/json_row.h"

namespace tidemark::redis {
namespace {

std::string text_of_fields(const std::map<std::string, std::string>& fields) {
  std::string text;
  for (const auto& [name, value] : fields) text += json_string(name) + json_string(value);
  return text;
}

class CacheCopy final : public TableCopy {
 public:
  CacheCopy(const Address& address, CacheForm form, const std::stop_token& stop)
      : redis_{Sentinels{address, stop}.connect_to_master()},
        form_{std::move(form)},
        shape_{*form_.shape},
        json_{shape_},
        scratch_(shape_.columns.size()) {
    look_at_server();
  }

  std::string id_of(Row row) override { return pack(row, shape_.key); }
  [[nodiscard]] bool may_lack_rows() const override { return form_.expires || evicts_; }
  // Redis has no empty hash.
  [[nodiscard]] bool omits_empty_rows() const override { return !form_.as_json; }
  [[nodiscard]] bool is_shared() const override { return is_shared_; }

  Row spell(Row row) override {
    if (shape_.bson_column()) {
      if (form_.as_json)
        return json_.of_document(with_columns(document_in(shape_, row), shape_, row));
      const auto fields = document_fields(shape_, row);
      return fields.empty() ? Row{} : json_.of_document(text_of_fields(fields));
    }
    if (form_.as_json) return json_.of_source(row);
    values_.assign(row.size(), Value{});
    for (std::size_t i = 0; i < row.size(); ++i) {
      const Column& column = shape_.columns[i];
      if (row[i].has_text() && !column.key_only)
        values_[i] = Value{field_text(shape_, column, row[i].text(), scratch_[i])};
    }
    return values_;
  }

  void scan(const OnRow& on_row) override {
    scan_keys([this]() -> Connection& { return redis_; }, form_.keys.glob(), {},
              form_.keyspace.owner().stop,
              [&](Reply keys) {
                std::vector<std::string> ids;
                for (std::size_t i = 0; i < keys.size(); ++i) {
                  if (const auto row = form_.keys.read(keys[i].text(), shape_.key))
                    ids.push_back(*row);
                }
                fetch(ids, on_row);
              });
    look_at_server();
  }

  void fetch(const std::vector<std::string>& ids, const OnRow& on_row) override {
    Commands commands;
    std::vector<Value> row(shape_.columns.size());
    std::string key;
    for (const std::string& id : ids) {
      const std::vector<Value> parts = unpack(id);
      for (std::size_t i = 0; i < parts.size(); ++i) row[shape_.key[i]] = parts[i];
      form_.keys.write(row, key);
      commands.add({form_.as_json ? "GET" : "HGETALL", key});
    }
    redis_.send(commands);
    for (const std::string& id : ids) {
      const std::optional<Reply> reply = redis_.read(true);
      if (!reply || reply->is_null()) continue;
      // A key of another type is not ours.
      if (reply->is_error() && reply->text().starts_with("WRONGTYPE")) continue;
      if (reply->is_error()) redis_.refuse(reply->text());
      if (form_.as_json) {
        on_row(id, shape_.bson_column() ? json_.of_document(std::string{reply->text()})
                                        : json_.of_text(reply->text()));
      } else if (reply->size() > 0) {
        on_row(id, fields_of(*reply));
      }
    }
  }

 private:
  // Another writer, or eviction, may begin at any time.
  void look_at_server() {
    is_shared_ = is_shared_ || form_.keyspace.is_shared(redis_, {shape_.name, form_.keys});
    const Eviction eviction = Eviction::read(redis_);
    evicts_ = eviction.has_taken_any_key() ||
              (eviction.may_take_any_key() &&
               !redis_.call({"HGET", form_.keyspace.owner().progress_key, kEvictsField}).is_null());
  }

  Row fields_of(Reply hash) {
    if (shape_.bson_column()) {
      std::map<std::string, std::string> fields;
      for (std::size_t i = 0; i < hash.size(); i += 2)
        fields.emplace(hash[i].text(), hash[i + 1].text());
      return json_.of_document(text_of_fields(fields));
    }
    const std::size_t others = shape_.columns.size();
    values_.assign(others + 1, Value{});
    for (std::size_t i = 0; i < hash.size(); i += 2)
      values_[shape_.find(hash[i].text()).value_or(others)] = Value{hash[i + 1].text()};
    return values_;
  }

  Connection redis_;
  CacheForm form_;
  const Table& shape_;
  JsonRow json_;
  std::vector<Buffer> scratch_;
  std::vector<Value> values_;
  bool is_shared_ = false;
  bool evicts_ = false;
};

}  // namespace

std::string_view field_text(const Table& table, const Column& column, std::string_view text,
                            Buffer& scratch) {
  const TypeKind kind = column.type->kind;
  if (kind == TypeKind::Text || kind == TypeKind::Numeric || kind == TypeKind::Integer ||
      kind == TypeKind::Json)
    return text;
  scratch.clear();
  try {
    json_value_writer(kind)(scratch, text, *column.type);
  } catch (const MalformedValue& expected) {
    throw expected.in(table, column);
  }
  const std::string_view json = scratch.view();
  return json.starts_with('"') ? json.substr(1, json.size() - 2) : json;
}

std::map<std::string, std::string> document_fields(const Table& table, Row row) {
  const std::string document = with_columns(document_in(table, row), table, row);
  const std::vector<std::string_view> parts = split_json(document);
  std::map<std::string, std::string> fields;
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
    if (parts[i + 1] != "null") fields[unquoted_json(parts[i])] = plain_text(parts[i + 1]);
  }
  return fields;
}

std::unique_ptr<TableCopy> read_cache(const Address& address, CacheForm form,
                                      const std::stop_token& stop) {
  return std::make_unique<CacheCopy>(address, std::move(form), stop);
}

}  // namespace tidemark::redis
