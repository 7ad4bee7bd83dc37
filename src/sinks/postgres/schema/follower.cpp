#include "sinks/postgres/schema/follower.h"

#include <fmt/core.h>

#include <algorithm>

#include "pgwire/definition_reader.h"
#include "sinks/postgres/schema/renamed_tables.h"
#include "sinks/postgres/sharing.h"

namespace tidemark::replica {
namespace {

// For a table whose claim is from before claims had layouts.
bool looks_made(const Target& target) {
  return !target.partitioned && std::ranges::none_of(target.fields, [&](const auto& field) {
    const auto is_in = [&](const std::set<std::string>& key) { return key.contains(field.first); };
    return field.second.has_default ||
           (field.second.not_null && std::ranges::none_of(target.unique_keys, is_in));
  });
}

std::string offer_to_alter(const TargetEntry& entry) {
  return entry.target && entry.target->is_owned ? " or set alter_tables = true" : "";
}

}  // namespace

SchemaFollower::SchemaFollower(postgres::Connection& sql, const ReplicaSettings& settings,
                               const SinkContext& context, const Writers& writers, Entries& entries)
    : sql_{sql},
      settings_{settings},
      source_{context.source.name()},
      definitions_{context.definitions},
      entries_{entries} {
  if (entries.empty()) return;
  if (settings.copies_schema) read_source_schema();
  locate_renamed_tables(sql, writers, source_, entries);
  const Sharing sharing{settings, context};
  for (const auto& [name, claim] : writers.stored()) {
    if (claim.layout && claim.layout->is_made && writers.is_at_home(claim))
      made_tables_[claim.oid] = claim;
  }
  is_shared_ = [sharing, writers](const Target& target, const Claim& claim) {
    return sharing.reason(writers, target, claim).has_value();
  };
  for (auto& [id, entry] : entries) {
    recall(entry, writers, context);
  }
  release_partitions(context, writers);
  for (const auto& [id, entry] : entries) {
    if (!entry.target || entry.target->name == entry.name || entry.may_alter) continue;
    throw StopError{fmt::format("{} has been renamed to {}, and the destination has it as {}",
                                entry.layout.table.text(), entry.at_start->name.text(),
                                entry.target->name.text()),
                    script_of(renaming_statements(sql, entries)) + offer_to_alter(entry)};
  }
  for (auto& [id, entry] : entries) inspect(id, entry);
  for (auto& [id, entry] : entries) inspect_composites(entry);
}

void SchemaFollower::read_source_schema() {
  schema_.emplace(sql_, definitions_(Definitions::Scope::Objects), settings_.progress_table,
                  [this](const std::string& name) { return is_copied(entries_, name); });
}

bool is_copied(const SchemaFollower::Entries& entries, const std::string& object) {
  return std::ranges::any_of(
      entries, [&](const auto& entry) { return entry.second.layout.objects.contains(object); });
}

bool SchemaFollower::may_drop(const TableName& table) const {
  const std::optional<Target> target = Target::find(sql_, table);
  return target && made_tables_.contains(target->oid) &&
         !is_shared_(*target, made_tables_.at(target->oid)) &&
         std::ranges::none_of(entries_,
                              [&](const auto& entry) { return entry.second.oid() == target->oid; });
}

void SchemaFollower::recall(TargetEntry& entry, const Writers& writers,
                            const SinkContext& context) const {
  entry.may_alter = !entry.target;
  entry.may_add_columns = settings_.add_columns.value_or(entry.may_alter);
  if (!entry.target) return;
  const Target& target = *entry.target;
  const Claim* const claim = entry.former_claim.empty() ? writers.earlier_claim(target)
                                                        : &writers.stored().at(entry.former_claim);
  if (claim != nullptr) {
    entry.layout = claim->layout.value_or(
        Layout{.is_made = settings_.create_tables && !claim->held_rows && looks_made(target)});
    // A dump numbers columns anew.
    if (claim->oid != target.oid) {
      entry.layout.columns.clear();
      entry.layout.composites.clear();
    }
  }
  const Claim nothing;
  entry.is_shared = Sharing{settings_, context}
                        .reason(writers, target, claim != nullptr ? *claim : nothing)
                        .has_value();
  entry.may_alter =
      target.is_owned && (settings_.alter_tables || (entry.layout.is_made && !entry.is_shared));
  entry.may_add_columns =
      settings_.add_columns.value_or(entry.may_alter || (entry.layout.is_made && target.is_owned));
}

// A partition that the source has detached, and that is now followed by itself, needs a table of
// its own.
void SchemaFollower::release_partitions(const SinkContext& context, const Writers& writers) {
  std::map<TableName, const TargetEntry*> partitioned;
  for (const auto& [id, entry] : entries_) {
    if (entry.target && entry.target->partitioned) partitioned[entry.target->name] = &entry;
  }
  // The source may have dropped the parent since.
  const auto former_layout = [&](const TableName& name) {
    const auto claim = writers.stored().find(name.text());
    return claim == writers.stored().end() ? std::nullopt : claim->second.layout;
  };
  for (auto& [id, entry] : entries_) {
    if (!entry.target || !context.new_tables.contains(id)) continue;
    const std::vector<TableName> family = entry.target->family;
    const bool stands_alone = entry.at_start->ancestors.empty();
    const auto above =
        std::ranges::find_if(family.begin() + 1, family.end(), [&](const TableName& name) {
          return partitioned.contains(name) ? !partitioned.at(name)->layout.columns.empty()
                                            : stands_alone && former_layout(name);
        });
    if (above == family.end()) continue;
    const bool is_parent_followed = partitioned.contains(*above);
    const bool may_alter =
        is_parent_followed
            ? partitioned.at(*above)->may_alter
            : entry.target->is_owned && !entry.is_shared &&
                  (settings_.alter_tables || former_layout(*above).value_or(Layout{}).is_made);
    if (!may_alter || !settings_.create_tables) {
      const std::string parent =
          sql_.query("SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = $1",
                     {std::to_string(entry.oid())})
              .front()
              .text(0);
      throw StopError{
          fmt::format("{} is a table of its own now, and a partition of {} at the destination",
                      entry.name.text(), above->text()),
          fmt::format(
              "ALTER TABLE {0} DETACH PARTITION {1}; DELETE FROM {1}; its rows are then read again",
              parent, entry.name.sql())};
    }
    if (!is_parent_followed) entry.leftover = entry.target->name;
    entry.target.reset();
    entry.layout = {};
    entry.may_alter = entry.may_add_columns = true;
  }
}

bool SchemaFollower::is_full_copy(const TargetEntry& entry) const {
  return schema_ && !entry.is_document && entry.may_alter &&
         (!entry.target || entry.layout.is_made);
}

std::string SchemaFollower::signature(const Table& shape, const Column& column) const {
  const Definition* const declared =
      is_full_copy(entries_.at(shape.id))
          ? schema_->find(shape.name, Definition::Kind::Column, column.name)
          : nullptr;
  return declared == nullptr ? type_text(column) : declared->create;
}

std::string SchemaFollower::type(const Table& shape, const Column& column) const {
  return is_full_copy(entries_.at(shape.id)) ? signature(shape, column)
                                             : source_type_here(sql_, column);
}

std::string SchemaFollower::generation(const Table& shape, const Column& column) const {
  return is_full_copy(entries_.at(shape.id)) ? schema_->generation(shape.name, column.name) : "";
}

Migration SchemaFollower::migration_of(const TargetEntry& entry) const {
  const Layout& layout = entry.layout;
  const bool has_same_rules = layout.rules == settings_.rules_digest && !entry.is_document;
  ensure(entry.target.has_value(), "only a table that exists is migrated");
  return {sql_,
          {.target = *entry.target,
           .shape = *entry.at_start,
           .layout = layout,
           .types = *this,
           .follows_numbers = has_same_rules && layout.source == source_ &&
                              layout.relation == entry.at_start->relation,
           .drops_columns = has_same_rules && (entry.may_alter || !entry.is_shared),
           .may_alter = entry.may_alter,
           .is_full_copy = is_full_copy(entry)}};
}

void SchemaFollower::inspect(TableId table, TargetEntry& entry) {
  if (!entry.target) return;
  const Table& shape = *entry.at_start;
  // No ALTER TABLE changes how a table is partitioned.
  if (is_full_copy(entry) && !entry.is_shared && entry.layout.relation != shape.relation &&
      entry.layout.source == source_ && (shape.partitioned || entry.target->partitioned)) {
    entry.leftover = std::exchange(entry.target, std::nullopt)->name;
    entry.layout = {};
    return;
  }
  const Migration migration = migration_of(entry);
  entry.outdated_by = migration.outdated_by();
  if (entry.may_alter && (entry.may_add_columns || !migration.adds_columns())) {
    if (!migration.is_empty() || entry.target->partitioned || is_full_copy(entry))
      altered_.insert(table);
    return;
  }
  if (!migration.alters()) return;
  const Migration::Rows rows = migration.least_for_rows(sql_);
  std::vector<std::string> statements = migration.renames();
  std::ranges::copy(migration.rest(rows), std::back_inserter(statements));
  throw StopError{
      fmt::format("{} has been altered, and {} at the destination has not: {}", shape.name.text(),
                  entry.name.text(), migration.summary()),
      script_of(statements) +
          (rows == Migration::Rows::Cast ? ""
                                         : " (what that removes is read again from the source)") +
          (entry.may_alter ? " or remove add_columns = false" : offer_to_alter(entry))};
}

const Definitions& SchemaFollower::source_partitions() {
  if (schema_) return schema_->source();
  if (!source_partitions_) source_partitions_ = definitions_(Definitions::Scope::Partitions);
  return *source_partitions_;
}

PartitionPlan SchemaFollower::partitions_of(const TargetEntry& entry, bool is_new) {
  const auto tree_in = [](const Definitions& all, const TableName& table) {
    const auto found = all.partitioned.find(table);
    return found == all.partitioned.end() ? Partitioning{} : found->second;
  };
  const Partitioning source = entry.at_start->partitioned
                                  ? tree_in(source_partitions(), entry.at_start->name)
                                  : Partitioning{};
  if (!is_new && !partitions_here_)
    partitions_here_ = postgres::read_definitions(sql_, Definitions::Scope::Partitions);
  return {entry.name, source,
          is_new ? Partitioning{source.key} : tree_in(*partitions_here_, entry.name),
          // A partition goes with all its rows, which may be others' too.
          entry.is_shared ? std::set<std::string>{} : entry.layout.partitions, settings_.schema};
}

}  // namespace tidemark::replica
