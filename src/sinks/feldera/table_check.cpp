#include "sinks/feldera/table_check.h"

#include <fmt/core.h>

#include <map>

#include "core/text.h"
#include "format/json_text.h"
#include "os/log.h"
#include "sinks/feldera/matching.h"
#include "sinks/feldera/table_encoder.h"

namespace tidemark::feldera {
namespace {

// Feldera matches a row's names in any case, and then refuses one whose case is not that column's.
void refuse_twin_columns(const InputTable& target) {
  std::map<std::u16string, const Field*> seen;
  for (const Field& field : target.fields) {
    const auto [twin, is_new] = seen.emplace(fold_case(field.name.text), &field);
    if (is_new) continue;
    throw StopError{
        fmt::format("columns {} and {} of Feldera table {} differ only in case, so it takes no row",
                    quote_identifier(twin->second->name.text), quote_identifier(field.name.text),
                    display_identifier(target.name.text)),
        "name them in Feldera as `tidemark feldera-sql` does"};
  }
}

void require_only_inserts(const Table& shape, const InputTable& target,
                          const SinkContext& context) {
  // A document is replaced whenever one of its parts changes, whatever its operations are.
  const bool is_document = !context.source_tables.contains(shape.name);
  if (!is_document && context.insert_only_tables.contains(shape.id)) return;
  const std::string cause = fmt::format(
      "Feldera table {} is append_only, so its views would go wrong at an update or delete of {}",
      display_identifier(target.name.text), shape.name.text());
  if (is_document) throw StopError{cause, "remove append_only"};
  throw StopError{cause, fmt::format("remove append_only, or to leave those changes out, give the "
                                     "sink a shape rule with tables = [{}] and operations = "
                                     R"(["read", "insert"])",
                                     json_string(shape.name.text()))};
}

}  // namespace

void check_table(const SinkTable& table, const InputTable& target, const SinkContext& context,
                 bool nonfinite_as_null) {
  refuse_twin_columns(target);
  if (target.append_only) require_only_inserts(*table.shape, target, context);
  const TableEncoder encoder{table.shape, target, nonfinite_as_null};
  const std::string name = display_identifier(target.name.text);
  if (!target.has_key()) {
    if (!context.require_primary_key) return;
    throw StopError{
        fmt::format("Feldera table {} has no PRIMARY KEY, so a replay would add its rows twice",
                    name),
        "declare one, as `tidemark feldera-sql` does"};
  }
  if (table.shape->deferrable_key) {
    throw StopError{fmt::format("the primary key of {} is deferrable, so swapping two keys would "
                                "lose a row of Feldera table {}",
                                table.shape->name.text(), name),
                    "make that key NOT DEFERRABLE"};
  }
  if (const auto problem = encoder.identity_problem()) throw StopError{*problem};
}

void warn_of_inexact_doubles(const std::vector<SinkTable>& tables,
                             const std::vector<const InputTable*>& targets) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < tables.size(); ++i) {
    const Table& shape = *tables[i].shape;
    for (const Field& field : targets[i]->fields) {
      const auto column = match_column(shape, *targets[i], field);
      if (!column || field.type.innermost().name != "DOUBLE") continue;
      const Type& type = *shape.columns[*column].type;
      if ((type.element ? *type.element : type).kind == TypeKind::Integer) continue;
      names.push_back(fmt::format("{}.{}", display_identifier(targets[i]->name.text),
                                  display_identifier(field.name.text)));
    }
  }
  if (names.empty()) return;
  const std::string cause = fmt::format(
      "about 1 in 500 DOUBLE values that need all their digits has no spelling that Feldera reads "
      "exactly, and arrives off by 1 in the last binary place, which verify allows, or in a key "
      "is refused: {}",
      join(names));
  log::warn_once(cause, "to keep every digit, declare the column as VARCHAR");
}

}  // namespace tidemark::feldera
