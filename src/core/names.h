#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/regex.h"

namespace tidemark {

// Always quotes, so the result is a name whatever the input holds.
std::string quote_identifier(std::string_view name);
// Quotes where case or punctuation calls for it. For messages, not for queries.
std::string display_identifier(std::string_view name);
// How a source's users write names.
struct Naming {
  std::string default_schema = "public";
  // Whether unquoted names fold to lower case. Where they do not, backquotes are quotes too.
  bool folds_case = true;
};

// Folds or unquotes one name by SQL's rules. Nothing if `text` is not one name.
std::optional<std::string> parse_identifier(std::string_view text, const Naming& naming = {});

struct TableName {
  std::string schema;
  std::string table;

  [[nodiscard]] std::string sql() const;
  // As a user would write it in the config.
  [[nodiscard]] std::string text() const;

  friend auto operator<=>(const TableName&, const TableName&) = default;
};

// A table as users name it: `orders`, `billing.*`, `"Audit"."Log"`. An unquoted `*` stands for any
// run of characters. Between slashes it is a regular expression for `schema.table`.
class TablePattern {
 public:
  static std::optional<TablePattern> parse(std::string_view text, const Naming& naming = {});

  [[nodiscard]] bool matches(const TableName& name) const;
  // The one table named, unless this is a glob.
  [[nodiscard]] std::optional<TableName> exact() const;
  // The schema that all matches lie in. Nothing if the pattern can match several.
  [[nodiscard]] std::optional<std::string> exact_schema() const;
  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] bool is_regex() const { return regex_.has_value(); }

 private:
  std::string text_;
  // The literal runs between stars.
  std::vector<std::string> schema_;
  std::vector<std::string> table_;
  std::optional<Regex> regex_;
};

bool any_matches(const std::vector<TablePattern>& patterns, const TableName& name);

}  // namespace tidemark
