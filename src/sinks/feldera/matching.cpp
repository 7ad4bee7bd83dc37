#include "sinks/feldera/matching.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/text.h"

namespace tidemark::feldera {

bool matches(const Name& name, std::string_view source_name) {
  return name.text == (name.quoted ? std::string{source_name} : ascii_lower(source_name));
}

std::string destination_name(const SinkTable& table) {
  if (!table.rename) return table.shape->name.table;
  return table.rename->starts_with('"') ? parse_identifier(*table.rename).value_or(*table.rename)
                                        : *table.rename;
}

std::vector<std::size_t> match_tables(const std::vector<SinkTable>& tables,
                                      const std::vector<InputTable>& inputs) {
  std::vector<std::size_t> indexes;
  std::map<std::size_t, TableName> sources;
  for (const SinkTable& table : tables) {
    const std::string name = destination_name(table);
    auto found =
        std::ranges::find(inputs, name, [](const InputTable& input) { return input.name.text; });
    if (found == inputs.end()) {
      found = std::ranges::find_if(
          inputs, [&](const InputTable& input) { return matches(input.name, name); });
    }
    if (found == inputs.end()) {
      throw StopError{fmt::format("the Feldera program has no table {} for {}",
                                  display_identifier(name), table.shape->name.text()),
                      "add the statement that `tidemark feldera-sql` prints, or set the sink's "
                      "rename or tables"};
    }
    indexes.push_back(static_cast<std::size_t>(found - inputs.begin()));
    if (const auto [first, is_new] = sources.emplace(indexes.back(), table.shape->name); !is_new) {
      throw UsageError{
          fmt::format("duplicate destination: {} and {} would both feed Feldera table {}",
                      first->second.text(), table.shape->name.text(),
                      display_identifier(found->name.text)),
          "give each its own table, and name it in rename"};
    }
  }
  return indexes;
}

}  // namespace tidemark::feldera
