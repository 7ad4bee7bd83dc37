// What a SchemaFollower does as its sink starts.

#include <fmt/core.h>

#include "core/text.h"
#include "os/log.h"
#include "sinks/postgres/schema/follower.h"
#include "sinks/postgres/schema/labels.h"
#include "sinks/postgres/schema/renamed_tables.h"

namespace tidemark::replica {
namespace {

using Rows = Migration::Rows;

constexpr const char* kReferencesQuery = R"(
  SELECT format('constraint %I of %I.%I', conname, nspname, relname),
         format('ALTER TABLE %I.%I DROP CONSTRAINT %I', nspname, relname, conname)
    FROM pg_constraint JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace n ON n.oid = relnamespace
   WHERE confrelid = $1::regclass AND conparentid = 0 AND conrelid <> confrelid)";

bool has_index_on_key(const Target& target, const Table& shape) {
  return shape.key.empty() ||
         std::ranges::count(target.unique_keys, names_of(shape, shape.key)) > 0;
}

// Either copy of a row will do, since the stream is replayed from before the first was read.
void remove_repeated_rows(postgres::Connection& sql, const TargetEntry& entry) {
  if (!entry.target) return;
  std::vector<std::string> key;
  for (const auto& [name, field] : entry.target->fields) {
    if (entry.layout.key.contains(field.number)) key.push_back(quote_identifier(name));
  }
  if (key.empty() || key.size() != entry.layout.key.size()) return;
  // The destination may publish the table, and then refuses a delete that has no identity.
  const std::string table = entry.target->only();
  sql.query(fmt::format("ALTER TABLE {} REPLICA IDENTITY FULL", table));
  sql.query(fmt::format("DELETE FROM {0} WHERE ctid = ANY (ARRAY (SELECT place FROM ("
                        "  SELECT ctid, row_number() OVER (PARTITION BY {1} ORDER BY ctid DESC)"
                        "    FROM {0}) AS copies (place, number) WHERE number > 1))",
                        table, join(key)),
            {}, postgres::kNoTimeout);
  sql.query(fmt::format("ALTER TABLE {} REPLICA IDENTITY DEFAULT", table));
}

StopError cannot_follow(const TargetEntry& entry, const Migration& migration,
                        const postgres::SqlError& failure) {
  const bool is_about_rows =
      failure.sqlstate().starts_with('2') && !failure.sqlstate().starts_with("2B");
  return {
      fmt::format("{} has been altered ({}), and {} cannot follow: {}", entry.at_start->name.text(),
                  migration.summary(), entry.name.text(), failure.message()),
      fmt::format("{}DROP TABLE {} CASCADE; which also drops what depends on it, and has it made "
                  "and loaded again",
                  is_about_rows ? "" : "drop or change what that names; or ", entry.name.sql())};
}

}  // namespace

void SchemaFollower::start(const std::set<TableId>& rereads, const Steps& steps) {
  if (schema_) schema_->make_common(Definition::Kind::Schema, Definition::Kind::Option);
  follow_enums();
  steps.commit();
  follow_composites(false);
  rename_tables(steps);
  // These come first, since a new table may have the name of a partition that they drop.
  for (auto& [id, entry] : entries_) {
    if (!entry.target) continue;
    if (entry.layout.awaits_key) remove_repeated_rows(sql_, entry);
    migrate(entry, rereads.contains(id));
    if (entry.target->partitioned) follow_partitions(entry, false, steps);
    if (const auto failure = entry.may_alter ? give_key(entry, false) : std::nullopt)
      throw postgres::SqlError{*failure};
    entry.layout.awaits_key = false;
    note_layout(entry);
    steps.record(id);
    if (uncommitted_ > 0) count_change(steps);
  }
  for (auto& [id, entry] : entries_) {
    if (!entry.target) create(id, entry, steps);
  }
  follow_composites(true);
  note_composites(steps);
}

void SchemaFollower::count_change(const Steps& steps) {
  if (++uncommitted_ < kMostTablesPerCommit) return;
  steps.commit();
  uncommitted_ = 0;
}

void SchemaFollower::follow_enums() {
  std::map<std::string, std::vector<std::string>> wanted;
  for (const auto& [id, entry] : entries_) {
    if (!entry.target || !entry.may_alter || is_full_copy(entry)) continue;
    for (const Column& column : entry.at_start->columns) {
      const auto& labels =
          column.type->element ? column.type->element->labels : column.type->labels;
      const auto field = entry.target->fields.find(column.name);
      if (labels && field != entry.target->fields.end() && !field->second.enum_type.empty())
        wanted[field->second.enum_type] = *labels;
    }
  }
  for (const auto& [type, labels] : wanted) follow_labels(sql_, type, labels, false);
}

void SchemaFollower::rename_tables(const Steps& steps) {
  for (const auto& [id, entry] : entries_) {
    if (!entry.leftover || (*entry.leftover != entry.name && !may_drop(*entry.leftover))) continue;
    // What depends on it is somebody else's, unless it is a foreign key that we copied.
    std::vector<std::string> statements;
    for (const postgres::ResultRow& row : sql_.query(kReferencesQuery, {entry.leftover->sql()})) {
      if (is_copied(entries_, row.text(0))) statements.push_back(row.text(1));
    }
    statements.push_back("DROP TABLE " + entry.leftover->sql());
    const auto failure = try_statements(sql_, statements);
    if (failure && *entry.leftover == entry.name) {
      throw StopError{fmt::format("{} must be made again with other partitions: {}",
                                  entry.name.text(), failure->message()),
                      fmt::format("DROP TABLE {} CASCADE; which also drops what depends on it",
                                  entry.name.sql())};
    }
    if (failure)
      log::warning("table {} is no longer written: {}", entry.leftover->text(), failure->message());
    if (schema_) schema_->forget_destination();
  }
  for (const std::string& statement : renaming_statements(sql_, entries_)) sql_.query(statement);
  for (auto& [id, entry] : entries_) {
    if (entry.former_claim.empty()) continue;
    log::info("table {} is now {}", entry.former_claim, entry.name.text());
    if (schema_) schema_->forget_destination();
    rename_objects(sql_, entry.layout, entry.layout.table, entry.at_start->name, {});
    read_again(entry);
    entry.layout.table = entry.at_start->name;
    steps.record(id);
  }
}

void SchemaFollower::read_again(TargetEntry& entry) {
  entry.statements.reset();
  entry.target = Target::find(sql_, entry.name);
  if (!entry.target) throw RetryError{fmt::format("table {} has been dropped", entry.name.text())};
}

void SchemaFollower::note_layout(TargetEntry& entry) const {
  const Table& shape = *entry.at_start;
  Layout& layout = entry.layout;
  layout.source = source_;
  layout.relation = entry.is_document ? 0 : shape.relation;
  layout.table = shape.name;
  layout.rules = settings_.rules_digest;
  layout.columns.clear();
  layout.key.clear();
  for (std::size_t i = 0; entry.target && i < shape.columns.size(); ++i) {
    const Column& column = shape.columns[i];
    const auto field = entry.target->fields.find(column.name);
    if (field == entry.target->fields.end()) continue;
    layout.columns[field->second.number] = {column.number, column.name, signature(shape, column),
                                            column.is_generated};
    if (std::ranges::count(shape.key, i) > 0) layout.key.insert(field->second.number);
  }
}

void SchemaFollower::create(TableId table, TargetEntry& entry, const Steps& steps) {
  const Table& shape = *entry.at_start;
  entry.layout = {.is_made = true};
  if (is_full_copy(entry)) {
    schema_->create_table(shape, *this);
    schema_->make_missing(shape, entry.layout, Definition::Kind::Generation,
                          Definition::Kind::Check, true);
  } else {
    create_table(sql_, entry.name, shape);
  }
  log::info("created table {}", entry.name.text());
  read_again(entry);
  note_layout(entry);
  steps.record(table);
  if (entry.target && entry.target->partitioned) follow_partitions(entry, true, steps);
  // Another kind of source may tell apart two keys that the destination cannot.
  if (is_full_copy(entry) && !schema_->source().is_translated && !shape.partitioned &&
      !shape.key.empty()) {
    entry.layout.awaits_key = has_postponed_keys_ = true;
  } else if (const auto failure = give_key(entry, true)) {
    throw postgres::SqlError{*failure};
  }
  steps.record(table);
  count_change(steps);
}

// Each attempt gives up more: what we have copied around the columns, the values that cannot be
// cast, and the rows.
void SchemaFollower::migrate(TargetEntry& entry, bool is_reread) {
  const Migration migration = migration_of(entry);
  const bool is_full = is_full_copy(entry);
  if (migration.is_empty() && !is_full) return;
  for (const std::string& statement : migration.renames())
    sql_.query(statement, {}, postgres::kNoTimeout);
  rename_objects(sql_, entry.layout, entry.name, entry.name, migration.new_names());
  if (is_full && !migration.is_empty()) schema_->forget_destination();
  const bool has_dropped = is_full && schema_->drop_copied(*entry.at_start, entry.layout, false);
  if (migration.is_empty() && !has_dropped &&
      !schema_->make_missing(*entry.at_start, entry.layout, Definition::Kind::Generation,
                             Definition::Kind::Default) &&
      entry.target && has_index_on_key(*entry.target, *entry.at_start))
    return;
  ++uncommitted_;
  partitions_here_.reset();
  std::optional<postgres::SqlError> failure = try_to_migrate(entry, migration, Rows::Cast);
  if (failure && is_full && schema_->drop_copied(*entry.at_start, entry.layout, true))
    failure = try_to_migrate(entry, migration, Rows::Cast);
  for (const Rows rows : {Rows::Cleared, Rows::Deleted}) {
    if (failure && is_reread && !entry.is_shared) failure = try_to_migrate(entry, migration, rows);
  }
  if (failure) throw cannot_follow(entry, migration, *failure);
  if (!migration.is_empty()) log::info("altered {}: {}", entry.name.text(), migration.summary());
}

std::optional<postgres::SqlError> SchemaFollower::try_to_migrate(TargetEntry& entry,
                                                                 const Migration& migration,
                                                                 Rows rows) {
  const Layout before = entry.layout;
  sql_.query("SAVEPOINT migration");
  std::optional<postgres::SqlError> failure = try_statements(sql_, migration.rest(rows));
  if (!failure && is_full_copy(entry)) {
    schema_->forget_destination();
    schema_->make_missing(*entry.at_start, entry.layout, Definition::Kind::Generation,
                          Definition::Kind::Default);
  }
  if (!failure) read_again(entry);
  if (!failure && is_full_copy(entry)) failure = give_key(entry, false);
  if (failure) {
    sql_.query("ROLLBACK TO migration");
    entry.layout = before;
  }
  if (failure && schema_) schema_->forget_destination();
  sql_.query("RELEASE migration");
  return failure;
}

void SchemaFollower::follow_partitions(TargetEntry& entry, bool is_new, const Steps& steps) {
  const PartitionPlan plan = partitions_of(entry, is_new);
  const bool has_work = entry.may_alter && !plan.is_empty() && entry.target;
  if (has_work) {
    plan.carry_out(sql_, *entry.target, std::bind_front(&SchemaFollower::drop_if_left_over, this),
                   [&] { count_change(steps); });
    read_again(entry);
    ++uncommitted_;
    if (schema_ && !is_new) schema_->forget_destination();
  }
  // One that a person has yet to drop is still ours.
  if (entry.may_alter) entry.layout.partitions.clear();
  entry.layout.partitions.insert(plan.paths().begin(), plan.paths().end());
}

std::optional<postgres::SqlError> SchemaFollower::give_key(TargetEntry& entry, bool is_new) {
  const Table& shape = *entry.at_start;
  const auto lacks_it = [&] { return entry.target && !has_index_on_key(*entry.target, shape); };
  if (lacks_it() && is_full_copy(entry)) {
    if (auto failure = schema_->make_key(shape, entry.layout, is_new)) return failure;
    if (!is_new) schema_->forget_destination();
    read_again(entry);
  }
  if (!lacks_it()) return std::nullopt;
  auto failure = try_statements(sql_, key_statements(sql_, entry.target.value_or(Target{}), shape));
  read_again(entry);
  return failure;
}

void SchemaFollower::give_postponed_keys(const Steps& steps) {
  has_postponed_keys_ = false;
  for (auto& [id, entry] : entries_) {
    if (!entry.layout.awaits_key) continue;
    read_again(entry);
    std::optional<postgres::SqlError> failure = give_key(entry, true);
    if (failure && failure->sqlstate() == "23505") {
      remove_repeated_rows(sql_, entry);
      failure = give_key(entry, true);
    }
    if (failure) throw postgres::SqlError{*failure};
    entry.layout.awaits_key = false;
    steps.record(id);
    steps.commit();
  }
  if (schema_) schema_->forget_destination();
}

// As when the source has attached a table that was followed by itself.
void SchemaFollower::drop_if_left_over(const TableName& name) {
  if (may_drop(name)) try_statements(sql_, {"DROP TABLE " + name.sql()});
}

}  // namespace tidemark::replica
