#include "sinks/postgres/target_tables.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "format/json_text.h"
#include "sinks/postgres/target_fit.h"

namespace tidemark::replica {
namespace {

std::set<std::string> field_names(const std::optional<Target>& target) {
  std::set<std::string> names;
  if (!target) return names;
  for (const auto& field : target->fields) names.insert(field.first);
  return names;
}

}  // namespace

TargetTables::TargetTables(postgres::Connection& sql, const ReplicaSettings& settings,
                           const SinkContext& context, bool is_the_source)
    : sql_{sql}, settings_{settings}, sent_{settings, context} {
  constexpr std::size_t kLongestName = 63;
  std::map<TableName, TableName> sources;
  for (const SinkTable& table : context.tables) {
    const auto& shape = table.shape;
    const TableName name = settings_.name_of(table);
    const TableName& source = shape->name;
    const auto refuse = [&](const std::string& problem) {
      return UsageError{
          fmt::format("{} would be written to {}, {}", source.text(), name.text(), problem),
          "give it another name with the sink's schema or rename"};
    };
    if (const auto [first, is_new] = sources.emplace(name, shape->name); !is_new) {
      throw refuse("a duplicate destination: so would " + first->second.text());
    }
    // A load would start by emptying that table, and so destroy the source's rows.
    if (is_the_source && context.source_tables.contains(name))
      throw refuse("which is one of the source's own tables");
    if (std::max(name.schema.size(), name.table.size()) > kLongestName)
      throw refuse("which is longer than 63 bytes");

    entries_[shape->id] = {name, shape, !context.source_tables.contains(source),
                           Target::find(sql, name)};
  }
}

void TargetTables::inspect(const SinkContext& context, const std::string& writer) {
  const Writers writers{sql_, settings_.progress_table, writer};
  claims_ = writers.stored();
  schema_ = std::make_unique<SchemaFollower>(sql_, settings_, context, writers, entries_);
  for (const auto& [id, entry] : entries_) {
    sent_.begin(entry.name, *entry.at_start, field_names(entry.target));
    if (entry.target) {
      if (!schema_->will_alter(id)) require_usable(entry);
    } else if (!settings_.create_tables) {
      throw StopError{fmt::format("the destination has no table {}", entry.name.text()),
                      "create it, or set create_tables = true"};
    } else {
      // To refuse now a type that the role may not use.
      for (const Column& column : entry.at_start->columns) {
        if (column.type->name.find('.') != std::string::npos) source_type_here(sql_, column);
      }
    }
  }
  require_harmless_referrers();
}

void TargetTables::require_usable(const TargetEntry& entry) {
  const Table& shape = *entry.at_start;
  const Target& found = target(shape.id);
  require_fit(sql_, found, shape, entry.may_add_columns);
  require_key(sql_, found, shape);
  require_present_fit(sql_, found, shape);
  std::set<std::string> withheld = sent_.withheld(entry.name, shape);
  std::erase_if(withheld, [&](const std::string& name) { return !found.fields.contains(name); });
  require_clearable(found, withheld);
}

void TargetTables::require_harmless_referrers() {
  const std::map<Oid, const Table*> written = shapes_by_target();
  for (const auto& [id, entry] : entries_) {
    if (entry.target)
      require_harmless_foreign_keys(sql_, *entry.target, written, settings_.fire_triggers);
  }
}

std::map<Oid, const Table*> TargetTables::shapes_by_target() const {
  std::map<Oid, const Table*> shapes;
  for (const auto& [id, entry] : entries_) shapes[entry.oid()] = entry.at_start.get();
  return shapes;
}

const Target& TargetTables::target(TableId table) const {
  const std::optional<Target>& target = entries_.at(table).target;
  if (!target) broken_invariant("a table is written before it is created");
  return *target;
}

Target TargetTables::existing(const TableName& name) {
  std::optional<Target> target = Target::find(sql_, name);
  if (!target) throw RetryError{fmt::format("table {} has been dropped", name.text())};
  return std::move(*target);
}

void TargetTables::start(const std::set<TableId>& rereads, const SchemaFollower::Steps& steps) {
  schema_->start(rereads, steps);
  for (const auto& [id, entry] : entries_) {
    if (schema_->will_alter(id)) require_usable(entry);
  }
}

void TargetTables::check() {
  std::vector<std::string> oids;
  oids.reserve(entries_.size());
  for (const auto& [id, entry] : entries_)
    oids.push_back(fmt::format("{}:{}", json_string(entry.name.sql()), entry.oid()));
  const postgres::Result changed = sql_.query(
      "SELECT key FROM jsonb_each_text($1) WHERE to_regclass(key)::oid IS DISTINCT FROM value::oid",
      {fmt::format("{{{}}}", join(oids))});
  if (!changed.empty())
    throw RetryError{fmt::format("table {} has been dropped or replaced", changed.front().text(0))};
}

// The source truncates a table together with those that refer to it. A load comes for one alone.
void TargetTables::require_no_cascade(TableId emptied, bool by_load) const {
  const Target& table = target(emptied);
  for (const Target::ForeignKey& key : table.referrers) {
    if (!Target::ForeignKey::changes_rows(key.on_delete) || key.from_lineage.contains(table.oid))
      continue;
    const auto refers = [&](const auto& ours) {
      return key.from_lineage.contains(ours.second.oid());
    };
    if (!by_load && std::ranges::any_of(entries_, refers)) continue;
    throw StopError{fmt::format("{} must be emptied, and a foreign key would carry that to {}",
                                table.name.text(), key.from.text()),
                    key.drop_statement()};
  }
}

const Statements* TargetTables::prepared(const Table& shape) const {
  const Statements* const statements = entries_.at(shape.id).statements.get();
  return statements != nullptr && &statements->shape() == &shape ? statements : nullptr;
}

const Statements& TargetTables::prepare(const Table& shape) {
  TargetEntry& entry = entries_.at(shape.id);
  Target target = existing(entry.name);
  if (target.oid != entry.oid())
    throw RetryError{fmt::format("table {} has been replaced", entry.name.text())};
  const auto is_missing = [&](const Column& column) {
    return !target.fields.contains(column.name);
  };
  if (std::ranges::any_of(shape.columns, is_missing))
    throw RetryError{fmt::format("table {} has been altered", entry.name.text())};
  require_fit(sql_, target, shape, false);
  if (!entry.layout.awaits_key) require_key(sql_, target, shape);
  if (!target.referrers.empty())
    require_harmless_foreign_keys(sql_, target, shapes_by_target(), settings_.fire_triggers);

  sent_.add(entry.name, shape);
  sent_.save();
  entry.statements =
      std::make_unique<Statements>(shape, std::move(target), sent_.withheld(entry.name, shape));
  return *entry.statements;
}

}  // namespace tidemark::replica
