#include "sinks/feldera/queries.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/names.h"
#include "core/numbers.h"
#include "core/text.h"
#include "format/json_text.h"
#include "sinks/feldera/doubles.h"

namespace tidemark::feldera {
namespace {

// Queries spell some values differently from ingress. This rewrites a row while it is parsed, so
// that no number passes through a double. Each call returns false if the row is not of the
// expected form.
class RowRespeller final : public nlohmann::json::json_sax_t {
 public:
  explicit RowRespeller(std::vector<const Field*> fields) : fields_{std::move(fields)} {}

  [[nodiscard]] const std::string& row() const { return row_; }

  bool start_object(std::size_t /*size*/) override {
    row_ += '{';
    return seen_ == 0;
  }
  bool key(std::string& name) override {
    if (seen_ == fields_.size() || ascii_lower(name) != ascii_lower(fields_[seen_]->name.text)) {
      return false;
    }
    const Field& field = *fields_[seen_++];
    separate();
    row_ += json_string(field.name.text) + ':';
    levels_ = {&field.type};
    return true;
  }
  bool end_object() override {
    row_ += '}';
    return seen_ == fields_.size();
  }
  bool start_array(std::size_t /*size*/) override {
    if (!literal("[")) return false;
    const SqlType* const type = levels_.back();
    levels_.push_back(type->component ? type->component.get() : type);
    return true;
  }
  bool end_array() override {
    levels_.pop_back();
    row_ += ']';
    return true;
  }

  bool null() override { return literal("null"); }
  bool boolean(bool value) override { return literal(value ? "true" : "false"); }
  bool number_integer(std::int64_t value) override { return number(std::to_string(value)); }
  bool number_unsigned(std::uint64_t value) override { return number(std::to_string(value)); }
  bool number_float(double /*rounded*/, const std::string& text) override { return number(text); }
  bool string(std::string& text) override {
    if (levels_.empty()) return false;
    const SqlType& type = *levels_.back();
    if (type.is_binary()) return bytes_from_hex(text);
    if (type.name == "VARIANT") return literal(text);
    const bool lacks_zone = type.name == "TIMESTAMP_TZ" &&
                            text.find_first_of("Z+-", text.find(':')) == std::string::npos;
    return literal(json_string(lacks_zone ? text + 'Z' : text));
  }

  bool binary(nlohmann::json::binary_t& /*value*/) override { return false; }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  void separate() {
    if (std::string_view{"{[:"}.find(row_.back()) == std::string_view::npos) row_ += ',';
  }
  bool literal(std::string_view text) {
    if (levels_.empty()) return false;
    separate();
    row_ += text;
    return true;
  }
  bool number(const std::string& text) {
    if (levels_.empty()) return false;
    const std::string& type = levels_.back()->name;
    if (type == "DECIMAL") return literal(json_string(text));
    if (type != "DOUBLE" && type != "REAL") return literal(text);
    Buffer spelling;
    if (type == "REAL") {
      write_real(spelling, text);
    } else {
      write_double(spelling, text);
    }
    return literal(spelling.view());
  }
  bool bytes_from_hex(std::string_view hex) {
    std::vector<std::string> bytes;
    for (std::size_t at = 0; at < hex.size(); at += 2) {
      const auto byte = parse_integer<std::uint8_t>(hex.substr(at, 2), 16);
      if (!byte) return false;
      bytes.push_back(std::to_string(*byte));
    }
    return literal(fmt::format("[{}]", join(bytes, ",")));
  }

  std::vector<const Field*> fields_;
  std::size_t seen_ = 0;
  // The type of what stands at each open level of the current field.
  std::vector<const SqlType*> levels_;
  std::string row_;
};

[[noreturn]] void throw_unexpected_result(const InputTable& table) {
  throw RetryError{
      fmt::format("a query on Feldera table {} gave a result of another form than was asked for",
                  display_identifier(table.name.text))};
}

RetryError miscounted(const InputTable& table, std::uint64_t listed, std::uint64_t counted) {
  return RetryError{fmt::format("Feldera listed {} rows of table {}, and counted {}", listed,
                                display_identifier(table.name.text), counted)};
}

// Returns the number of rows given to `on_row`.
std::uint64_t select_rows(Api& api, const InputTable& table,
                          const std::vector<const Field*>& fields,
                          const std::function<void(std::string_view)>& on_row) {
  std::vector<std::string> columns;
  columns.reserve(fields.size());
  for (const Field* const field : fields) columns.push_back(quote_identifier(field->name.text));
  std::uint64_t listed = 0;
  api.query(fmt::format("SELECT {} FROM {}", join(columns), quote_identifier(table.name.text)),
            [&](std::string_view row) {
              RowRespeller respeller{fields};
              if (!nlohmann::json::sax_parse(row, &respeller)) throw_unexpected_result(table);
              on_row(respeller.row());
              ++listed;
            });
  return listed;
}

}  // namespace

std::uint64_t count_rows(Api& api, const InputTable& table) {
  std::optional<std::uint64_t> count;
  api.query(
      fmt::format("SELECT count(*) FROM {}", quote_identifier(table.name.text)),
      [&](std::string_view text) {
        const auto row = nlohmann::json::parse(text, nullptr, false);
        if (count || !row.is_object() || row.size() != 1 || !row.front().is_number_unsigned()) {
          throw_unexpected_result(table);
        }
        count = row.front().get<std::uint64_t>();
      });
  if (!count) throw_unexpected_result(table);
  return *count;
}

void for_each_row(Api& api, const InputTable& table, const std::vector<const Field*>& fields,
                  const std::function<void(std::string_view)>& on_row) {
  const std::uint64_t listed = select_rows(api, table, fields, on_row);
  const std::uint64_t counted = count_rows(api, table);
  if (listed != counted) throw miscounted(table, listed, counted);
}

// A list that is shorter than every count around it may have been cut, or may have caught the table
// at a low. Only asking again tells them apart.
RecordFile list_rows(Api& api, const InputTable& table, const std::vector<const Field*>& fields,
                     const std::filesystem::path& scratch_dir) {
  constexpr int kMostTries = 8;
  std::uint64_t fewest = count_rows(api, table);
  for (int tries = 1;; ++tries) {
    RecordFile rows{scratch_dir};
    const std::uint64_t listed =
        select_rows(api, table, fields, [&](std::string_view row) { rows.append(row); });
    if (listed < fewest) fewest = std::min(fewest, count_rows(api, table));
    if (listed >= fewest) return rows;
    if (tries == kMostTries) throw miscounted(table, listed, fewest);
  }
}

}  // namespace tidemark::feldera
