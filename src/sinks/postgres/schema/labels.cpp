#include "sinks/postgres/schema/labels.h"

#include <fmt/core.h>

#include <algorithm>

namespace tidemark::replica {

void follow_labels(postgres::Connection& sql, const std::string& type,
                   const std::vector<std::string>& labels, bool renames) {
  using postgres::quote_literal;
  std::vector<std::string> here;
  for (const postgres::ResultRow& row : sql.query(
           "SELECT enumlabel FROM pg_enum WHERE enumtypid = to_regtype($1) ORDER BY enumsortorder",
           {type}))
    here.push_back(row.text(0));
  std::vector<std::string> statements;
  auto next = here.begin();
  for (const std::string& label : labels) {
    if (const auto found = std::ranges::find(here, label); found != here.end()) {
      next = found + 1;
    } else if (renames && next != here.end() && std::ranges::count(labels, *next) == 0) {
      statements.push_back(fmt::format("ALTER TYPE {} RENAME VALUE {} TO {}", type,
                                       quote_literal(*next), quote_literal(label)));
      *next++ = label;
    } else {
      statements.push_back(
          fmt::format("ALTER TYPE {} ADD VALUE {}{}", type, quote_literal(label),
                      next == here.end() ? "" : " BEFORE " + quote_literal(*next)));
      next = here.insert(next, label) + 1;
    }
  }
  if (!statements.empty()) try_statements(sql, statements);
}

}  // namespace tidemark::replica
