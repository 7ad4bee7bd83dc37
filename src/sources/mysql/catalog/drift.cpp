#include "sources/mysql/catalog/drift.h"

#include <algorithm>

namespace tidemark::mysql {
namespace {

bool keeps_values(const CatalogColumn& before, const CatalogColumn& now) {
  const auto narrower = before.type();
  const auto wider = now.type();
  return narrower && wider && wider->holds_all_of(*narrower) &&
         (now.nullable || !before.nullable) &&
         (now.source_of_values == before.source_of_values || now.source_of_values.empty());
}

std::optional<Drift> drift_of(const KnownColumn* before, const KnownColumn& now, bool is_key,
                              const Ledger::News* news) {
  const std::string name = display_identifier(now.described.name);
  const int redefinitions = news != nullptr && news->redefinitions.contains(now.number)
                                ? news->redefinitions.at(now.number)
                                : 0;
  if (before == nullptr) {
    const CatalogColumn& column = now.described;
    if (news != nullptr && redefinitions == 0 && column.nullable && !column.default_value &&
        column.source_of_values.empty())
      return std::nullopt;
    return Drift{.reason = "has a new column " + name + " that may have values in its old rows",
                 .only_adds = true};
  }
  // It may have been narrower in between. A key that sorts another way would mislead a copy job.
  if (redefinitions > 1 || !keeps_values(before->described, now.described) ||
      (is_key && before->described.collation != now.described.collation))
    return Drift{.reason = "may have new values in column " + name,
                 .removal = is_key ? Removal::Everywhere : Removal::None,
                 .rewritten = {now.number}};
  if (before->described.name != now.described.name)
    return Drift{.reason = "has a column renamed to " + name, .only_mirrors = true};
  return std::nullopt;
}

}  // namespace

std::optional<Drift> find_drift(const KnownTable& before, const KnownTable& now,
                                const Ledger::News* news) {
  std::optional<Drift> found;
  if (!std::ranges::is_permutation(before.key, now.key))
    found = Drift{"has another key", Removal::Truncate};
  if (news != nullptr) found = worse(found, news->drift);
  // The stream is watched only for the cascades that there are now.
  if (!std::ranges::includes(now.cascades, before.cascades) ||
      (news != nullptr && news->has_added_cascade &&
       (news->has_dropped_constraint || now.cascades == before.cascades)))
    found = worse(found, Drift{"may have been changed by a foreign key that it no longer has",
                               Removal::Everywhere});
  for (const KnownColumn& column : now.columns)
    found = worse(found, drift_of(before.column_numbered(column.number), column,
                                  std::ranges::count(now.key, column.number) > 0, news));
  for (const KnownColumn& column : before.columns) {
    if (now.column_numbered(column.number) == nullptr)
      found = worse(found,
                    Drift{.reason = "has lost column " + display_identifier(column.described.name),
                          .only_mirrors = true});
  }
  return found;
}

}  // namespace tidemark::mysql
