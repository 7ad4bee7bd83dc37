#include "sources/mysql/catalog/selection.h"

#include <algorithm>

#include "sources/mysql/catalog/definitions.h"

namespace tidemark::mysql {

Selection::Selection(const Config& config) : config_{config} {
  for (const DocumentConfig& document : config.documents) {
    joined_.insert(document.root);
    for (const DocumentLink& link : document.links) joined_.insert(link.table);
  }
  named_ = joined_;
  for (const auto& patterns :
       {config.source.tables, config.outbox.value_or(OutboxConfig{}).tables}) {
    for (const TablePattern& pattern : patterns) {
      if (const auto name = pattern.exact(); name && !excludes(*name)) named_.insert(*name);
    }
  }
  for (const SinkConfig& sink : config.sinks)
    std::ranges::copy_if(sink.shape, std::back_inserter(hiding_rules_),
                         &ShapeRule::follows_renames);
}

bool Selection::excludes(const TableName& name) const {
  return is_system_database(name.schema) || any_matches(config_.source.exclude_tables, name);
}

bool Selection::lists(const TableName& name) const {
  return (any_matches(config_.source.tables, name) ||
          (config_.outbox && any_matches(config_.outbox->tables, name))) &&
         !excludes(name);
}

bool Selection::needs(const TableName& name) const {
  return lists(name) || (joined_.contains(name) && !excludes(name));
}

bool Selection::follows_names_of(const Table& shape) const {
  return !shape.originals.empty() ||
         (config_.outbox && is_or_was_among(shape, config_.outbox->tables)) ||
         std::ranges::any_of(hiding_rules_,
                             [&](const ShapeRule& rule) { return rule.applies_to(shape); });
}

bool Selection::is_affected_by(const Effect& effect, const Ledger& ledger,
                               const std::map<TableName, CatalogTable>& known) const {
  const auto matters = [&](const TableName& name) {
    return needs(name) || known.contains(name) || ledger.table_named(name) != nullptr;
  };
  if (const auto* const creation = std::get_if<Creation>(&effect)) return matters(creation->table);
  if (const auto* const dropping = std::get_if<Dropping>(&effect))
    return dropping->table.table.empty() || matters(dropping->table);
  // Any table may yet be swapped in for one with hidden columns.
  if (const auto* const renaming = std::get_if<Renaming>(&effect))
    return follows_names() || matters(renaming->table) || matters(renaming->to);
  if (const auto* const alteration = std::get_if<Alteration>(&effect))
    return matters(alteration->table) || (follows_names() && !alteration->renamed.empty());
  return std::holds_alternative<GrantChange>(effect) ||
         std::holds_alternative<UnknownWrite>(effect);
}

std::shared_ptr<Table> Selection::shape_of(const KnownTable& table, Dialect dialect) const {
  auto shape = std::make_shared<Table>();
  shape->name = table.followed_as.value_or(table.name);
  shape->relation = table.relation;
  shape->dialect = dialect;
  shape->logs_whole_rows = true;
  for (const KnownColumn& known : table.columns) {
    const CatalogColumn& described = known.described;
    Column& column = shape->columns.emplace_back(
        described.type().value_or(ColumnType{}).as_column(described.name));
    column.nullable = described.nullable;
    column.default_sql = default_in_postgres(described);
    column.number = known.number;
  }
  for (const int number : table.key) {
    if (const KnownColumn* const column = table.column_numbered(number))
      shape->declared_key.push_back(column - table.columns.data());
  }
  shape->key = shape->declared_key;
  std::ranges::sort(shape->key);
  identify(table, *shape);
  return shape;
}

void Selection::identify(const KnownTable& table, Table& shape) const {
  if (!follows_names()) return;
  shape.other_names.insert(table.names.begin(), table.names.end());
  shape.other_names.erase(shape.name);
  if (!follows_names_of(shape)) return;
  shape.oid = table.relation;
  for (Column& column : shape.columns)
    column.identity = table.identity_of(column.name, column.number);
}

}  // namespace tidemark::mysql
