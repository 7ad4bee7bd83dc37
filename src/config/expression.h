#pragma once

#include <memory>
#include <set>
#include <string>

#include "core/schema.h"
#include "core/settings.h"

namespace tidemark {

// A Lua expression of a shape rule, and what its text shows of it. See
// docs/reference/expressions.md.
struct Expression {
  // The expression's text is this setting's string.
  Setting setting;
  // The chunk that Lua runs.
  std::string code;
  // The columns that the text names. The code may compute further names as it runs.
  std::set<std::string> row_columns;
  std::set<std::string> old_columns;
  // The expression uses `op` or `old`, so its value does not depend on the row alone.
  bool reads_change = false;
  bool reads_table_name = false;
  // An expression that defines no function can neither loop nor recurse.
  bool has_function = false;
  // The code can read no columns but those that the text names.
  bool names_all_it_reads = true;

  [[nodiscard]] bool may_read(const std::string& column) const {
    return !names_all_it_reads || row_columns.contains(column) || old_columns.contains(column);
  }
};

struct ComputedColumn {
  std::string name;
  std::shared_ptr<const Type> type;
  std::shared_ptr<const Expression> value;
};

}  // namespace tidemark
