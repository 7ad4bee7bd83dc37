#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The input tables of a compiled Feldera program.
namespace tidemark::feldera {

// For a value that its column cannot hold.
inline constexpr std::string_view kWiderTypeFix =
    "give the column a type in Feldera that holds the value, such as a nullable VARCHAR; the "
    "restart loads the table again";

struct Name {
  // In lower case, unless it was quoted.
  std::string text;
  bool quoted = false;
};

struct Digits {
  int whole = 0;
  int fraction = 0;
};

struct SqlType {
  // As the schema spells it, such as BIGINT.
  std::string name;
  bool nullable = true;
  // DECIMAL only.
  int precision = 0;
  int scale = 0;
  // ARRAY only.
  std::shared_ptr<const SqlType> component;

  [[nodiscard]] std::string text() const;
  // The type of an array's innermost elements, or else this type itself.
  [[nodiscard]] const SqlType& innermost() const {
    return component ? component->innermost() : *this;
  }
  [[nodiscard]] bool is_string() const { return name == "VARCHAR" || name == "CHAR"; }
  [[nodiscard]] bool is_binary() const { return name == "VARBINARY" || name == "BINARY"; }
  [[nodiscard]] bool holds(Digits digits) const {
    return digits.whole <= precision - scale && digits.fraction <= scale;
  }
};

struct Field {
  Name name;
  SqlType type;
  bool has_default = false;
  // As the schema spells it, such as INTERVAL '1' HOUR.
  std::optional<std::string> lateness;
  bool in_key = false;
};

struct InputTable {
  Name name;
  std::vector<Field> fields;
  bool materialized = false;
  // The table's views ignore rows that are deleted or replaced.
  bool append_only = false;
  bool has_connectors = false;

  // Null if no field has exactly that name.
  [[nodiscard]] const Field* find(std::string_view field_name) const;
  [[nodiscard]] bool has_key() const;
  [[nodiscard]] bool has_lateness() const;
  // Whether an ad hoc query can read it.
  [[nodiscard]] bool is_queryable() const;
  // What a delete must carry: the key, or without one the whole row.
  [[nodiscard]] std::vector<const Field*> identifying_fields() const;
};

}  // namespace tidemark::feldera
