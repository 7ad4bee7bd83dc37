#include "sinks/feldera/matching.h"

#include <fmt/core.h>

#include <algorithm>
#include <locale>
#include <map>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "sinks/feldera/reserved_names.h"

namespace tidemark::feldera {
namespace {

bool matches(const Name& name, std::string_view source_name) {
  return name.text == (name.quoted ? std::string{source_name} : ascii_lower(source_name));
}

// With no schema. A rename may be wrapped in double quotes.
std::string destination_name(const SinkTable& table) {
  if (!table.rename) return table.shape->name.table;
  return table.rename->starts_with('"') ? parse_identifier(*table.rename).value_or(*table.rename)
                                        : *table.rename;
}

std::vector<InputTable>::const_iterator find_input(const std::vector<InputTable>& inputs,
                                                   const std::string& name) {
  const auto exact =
      std::ranges::find(inputs, name, [](const InputTable& input) { return input.name.text; });
  if (exact != inputs.end()) return exact;
  return std::ranges::find_if(inputs,
                              [&](const InputTable& input) { return matches(input.name, name); });
}

// A field such as "V_" beside "v" stands for the column "V".
std::optional<std::size_t> match_twin(const Table& shape, const InputTable& target,
                                      const Field& field) {
  for (std::string_view name = field.name.text; name.ends_with('_');) {
    name.remove_suffix(1);
    const auto column = shape.find(name);
    const auto is_twin = [&](const Field& other) {
      return fold_case(other.name.text) == fold_case(name);
    };
    if (column && target.find(name) == nullptr && std::ranges::any_of(target.fields, is_twin))
      return column;
  }
  return std::nullopt;
}

}  // namespace

std::u16string fold_case(std::string_view name) {
  static const std::locale unicode{"C.UTF-8"};
  std::u16string folded = utf16(name);
  for (char16_t& unit : folded)
    unit = static_cast<char16_t>(std::tolower(static_cast<wchar_t>(unit), unicode));
  return folded;
}

std::string proposed_table_name(const SinkTable& table) {
  const std::string name = destination_name(table);
  return is_reserved_table_name(name) ? name + '_' : name;
}

std::vector<std::string> proposed_column_names(const Table& shape) {
  std::set<std::u16string> taken;
  for (const Column& column : shape.columns) taken.insert(fold_case(column.name));
  std::set<std::u16string> seen;
  std::vector<std::string> names;
  for (const Column& column : shape.columns) {
    std::string& name = names.emplace_back(column.name);
    if (seen.insert(fold_case(name)).second) continue;
    while (!taken.insert(fold_case(name)).second) name += '_';
  }
  return names;
}

std::string describe_field(const InputTable& table, const Field& field) {
  return fmt::format("Feldera column {}.{}", display_identifier(table.name.text),
                     display_identifier(field.name.text));
}

std::optional<std::size_t> match_column(const Table& shape, const InputTable& target,
                                        const Field& field) {
  std::optional<std::size_t> found;
  for (std::size_t i = 0; i < shape.columns.size(); ++i) {
    if (!matches(field.name, shape.columns[i].name)) continue;
    if (found) {
      throw StopError{fmt::format("two columns of {} match {}", shape.name.text(),
                                  describe_field(target, field)),
                      "name them in Feldera as `tidemark feldera-sql` does"};
    }
    found = i;
  }
  return found ? found : match_twin(shape, target, field);
}

std::size_t match_table(const SinkTable& table, const std::vector<InputTable>& inputs,
                        const std::map<std::size_t, TableName>& taken) {
  const std::string name = proposed_table_name(table);
  auto found = find_input(inputs, destination_name(table));
  if (found == inputs.end()) found = find_input(inputs, name);
  if (found == inputs.end()) {
    throw StopError{fmt::format("the Feldera program has no table {} for {}",
                                display_identifier(name), table.shape->name.text()),
                    "add the statement that `tidemark feldera-sql` prints, or set the sink's "
                    "rename or tables"};
  }
  const auto index = static_cast<std::size_t>(found - inputs.begin());
  if (const auto first = taken.find(index); first != taken.end()) {
    throw UsageError{
        fmt::format("duplicate destination: {} and {} would both feed Feldera table {}",
                    first->second.text(), table.shape->name.text(),
                    display_identifier(found->name.text)),
        "give each its own table, and name it in rename"};
  }
  return index;
}

std::vector<std::size_t> match_tables(const std::vector<SinkTable>& tables,
                                      const std::vector<InputTable>& inputs) {
  std::vector<std::size_t> indexes;
  std::map<std::size_t, TableName> taken;
  for (const SinkTable& table : tables) {
    indexes.push_back(match_table(table, inputs, taken));
    taken.emplace(indexes.back(), table.shape->name);
  }
  return indexes;
}

}  // namespace tidemark::feldera
