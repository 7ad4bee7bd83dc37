#include "pgwire/key_match.h"

#include <fmt/core.h>

#include "core/text.h"

namespace tidemark::postgres {

// Our search path is empty, so an extension's type and its equality must be named in full, or the
// comparison fails or misses the index.
constexpr const char* kComparisonQuery =
    "SELECT format_type(atttypid, atttypmod),"
    "       coalesce((WITH RECURSIVE base (type) AS ("
    "                   SELECT atttypid UNION ALL"
    "                   SELECT typbasetype FROM pg_type, base WHERE oid = type AND typtype = 'd')"
    "                 SELECT min(oprnamespace::regnamespace::text) FROM pg_operator o, base"
    "                  WHERE oprname = '=' AND oprleft = type AND oprright = type"
    "                    AND EXISTS (SELECT FROM pg_amop WHERE amopopr = o.oid)), 'pg_catalog')"
    "  FROM pg_attribute"
    " WHERE attrelid = $1::regclass AND attname = $2";

std::optional<std::string> key_match(Connection& sql, const Table& table,
                                     std::string_view qualifier,
                                     const std::function<std::string(std::size_t)>& text_of) {
  std::vector<std::string> parts;
  for (const std::size_t i : table.key) {
    const std::string& name = table.columns[i].name;
    const Result how = sql.query(kComparisonQuery, {table.name.sql(), name});
    if (how.empty()) return std::nullopt;
    parts.push_back(fmt::format("{}{} OPERATOR({}.=) {}::{}", qualifier, quote_identifier(name),
                                how.front().text(1), text_of(parts.size()), how.front().text(0)));
  }
  return join(parts, " AND ");
}

}  // namespace tidemark::postgres
