#pragma once

#include <memory>
#include <string>
#include <vector>

// The input tables of a compiled Feldera program.
namespace tidemark::feldera {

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
  bool has_lateness = false;
  bool in_key = false;
};

struct InputTable {
  Name name;
  std::vector<Field> fields;

  [[nodiscard]] bool has_key() const;
  // What a delete must carry: the key, or without one the whole row.
  [[nodiscard]] std::vector<const Field*> identifying_fields() const;
};

}  // namespace tidemark::feldera
