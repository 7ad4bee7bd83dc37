#include "sinks/postgres/failures.h"

#include <algorithm>

namespace tidemark::replica {
namespace {

bool has_code(const postgres::SqlError& error, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(
      starts, [&](std::string_view start) { return error.sqlstate().starts_with(start); });
}

}  // namespace

Failure sort_failure(const postgres::SqlError& error) {
  const auto says = [&](std::string_view text) {
    return error.message().find(text) != std::string::npos;
  };
  // Near wraparound the server refuses every write until it has been vacuumed, under the code that
  // it also gives a row that is too large.
  if (has_code(error, {"54000"}) && (says("wraparound") || says("\"members\" limit")))
    return Failure::Passing;
  if (has_code(error, {kNoSuchRow, "21", "22", "23", "44", "54", "P0"})) return Failure::Row;
  // A table, column or schema has gone; the server has become read-only; or an internal error, as
  // concurrent DDL, poolers and managed storage raise. Corruption has codes of its own.
  if (has_code(error, {"42P01", "42703", "3F000", "25006", "XX000"})) return Failure::Passing;
  // A type, key, identity, grant or policy has changed, or another pipeline has made the table.
  if (has_code(error, {"42", "0A000", "55000"})) return Failure::Outdated;
  return Failure::Fatal;
}

StopError explain_failure(const postgres::SqlError& error) {
  // A prepared statement is missing, or is there already.
  if (has_code(error, {"26000", "42P05"}))
    return {error.cause(), "reach the destination directly, or through a pooler in session mode"};
  // An integrity violation gets here only from a commit or a TRUNCATE.
  if (has_code(error, {"23"})) {
    return {error.cause(),
            "drop that constraint at the destination; a check at the end of a transaction names "
            "no row to set aside"};
  }
  return {error.cause(), error.fix()};
}

}  // namespace tidemark::replica
