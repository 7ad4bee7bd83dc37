#include "sinks/feldera/fed_columns.h"

#include <fmt/core.h>

#include "core/error.h"
#include "format/json_text.h"
#include "sinks/feldera/matching.h"

namespace tidemark::feldera {

FedColumns fed_columns(const SinkTable& table, const InputTable& target, const FedColumns& before) {
  const Table& shape = *table.shape;
  FedColumns fed;
  for (const Field& field : target.fields) {
    if (const auto column = match_column(shape, target, field)) {
      fed[field.name.text] = shape.columns[*column].name;
      continue;
    }
    const auto former = before.find(field.name.text);
    if (former == before.end() || table.excluded.contains(former->second)) continue;
    throw StopError{
        fmt::format("{} would lose its values, because the sink no longer gets column {} of {}",
                    describe_field(target, field), display_identifier(former->second),
                    shape.name.text()),
        fmt::format(
            "redeploy the program with that column under its new name or without it, as "
            "`tidemark feldera-sql` prints the table; or if it was renamed, give the sink a "
            "shape rule with tables = [{}] and rename = {{ NEW_NAME = {} }}",
            json_string(shape.name.text()), json_string(former->second))};
  }
  return fed;
}

std::vector<std::size_t> columns_feeding_key(const Table& shape, const InputTable& target) {
  std::vector<std::size_t> columns;
  for (const Field& field : target.fields) {
    if (!field.in_key) continue;
    if (const auto column = match_column(shape, target, field)) columns.push_back(*column);
  }
  return columns;
}

}  // namespace tidemark::feldera
