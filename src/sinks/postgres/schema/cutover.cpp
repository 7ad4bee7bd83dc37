#include "sinks/postgres/schema/cutover.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "sinks/postgres/privileges.h"
#include "sinks/postgres/schema/comparison.h"

namespace tidemark::replica {
namespace {

class Cutover {
 public:
  using Kind = Definition::Kind;

  Cutover(postgres::Connection& sql, const ReplicaSettings& settings, const SinkContext& context,
          const TargetTables& tables, const std::vector<TablePattern>& excluded)
      : sql_{sql},
        settings_{settings},
        excluded_{excluded},
        schema_{sql, context.definitions(Definitions::Scope::SequenceValues),
                settings.progress_table,
                [&tables](const std::string& name) { return is_copied(tables.all(), name); }} {
    for (const auto& [id, entry] : tables.all()) {
      if (!entry.is_document) followed_[entry.at_start->name] = &entry;
    }
    for (const Definition& object : schema_.source().objects) {
      if (object.kind == Kind::Other && object.table != TableName{})
        source_tables_.insert(object.table);
    }
  }

  CutoverReport run() {
    sql_.query("BEGIN");
    if (settings_.copies_schema) make_the_rest();
    schema_.forget_destination();
    refresh_views();
    compare_tables();
    compare_schemas();
    copy_sequences();
    report_.remarks.emplace_back(
        "roles, owners, grants, comments, storage parameters and other settings");
    if (report_.obstacles.empty() && !schema_.made().empty())
      report_.done.push_back("made " + join(schema_.made()));
    sql_.query(report_.obstacles.empty() ? "COMMIT" : "ROLLBACK");
    return std::move(report_);
  }

 private:
  [[nodiscard]] bool is_left_out(const TableName& table) const {
    return source_tables_.contains(table) && !followed_.contains(table);
  }

  void make_the_rest() {
    schema_.make_common(Kind::Schema, Kind::Option);
    std::map<TableName, std::pair<std::shared_ptr<const Table>, Layout>> ours;
    for (const auto& [name, entry] : followed_) {
      if (entry->layout.is_made) ours[name] = {entry->at_start, entry->layout};
    }
    for (auto& [name, table] : ours) schema_.drop_copied(*table.first, table.second, false);
    const auto make = [&](Kind first, Kind last) {
      for (auto& [name, table] : ours)
        schema_.make_missing(*table.first, table.second, first, last);
    };
    make(Kind::Generation, Kind::Detail);
    make(Kind::ForeignKey, Kind::ForeignKey);
    schema_.make_common(Kind::Function, Kind::View);
    make(Kind::Trigger, Kind::Trigger);
    // A view's triggers, and a materialized one's indexes.
    ours.clear();
    for (const Definition& object : schema_.source().objects) {
      if (object.table == TableName{} || source_tables_.contains(object.table)) continue;
      const auto view = std::make_shared<Table>();
      view->name = object.table;
      ours[object.table].first = view;
    }
    make(Kind::Index, Kind::Trigger);
  }

  void compare_tables() {
    for (const TableName& table : source_tables_) {
      if (followed_.contains(table)) {
        compare_table(*followed_.at(table));
      } else if (any_matches(excluded_, table) || table.schema == "tidemark") {
        report_.remarks.push_back("table " + table.text());
      } else {
        report_.obstacles.push_back({fmt::format("table {} is not copied", table.text()),
                                     "have the sink follow it, or add it to exclude_tables under "
                                     "[source] if the application can do without"});
      }
    }
  }

  void compare_table(const TargetEntry& entry) {
    const TableName& table = entry.at_start->name;
    if (entry.name != table && !schema_.source().is_translated) {
      report_.obstacles.push_back(
          {fmt::format("{} is {} at the destination", table.text(), entry.name.text()),
           "remove schema and rename from the sink"});
    }
    const auto source = schema_.source().partitioned.find(table);
    const auto here = schema_.destination().partitioned.find(table);
    if (source == schema_.source().partitioned.end()) return;
    if (here == schema_.destination().partitioned.end() || here->second.key != source->second.key) {
      report_.remarks.push_back("the partitioning of " + table.text());
    } else if (const PartitionPlan plan{table, source->second, here->second, {}, ""};
               plan.lacks_any()) {
      report_.obstacles.push_back(
          {fmt::format("{} lacks partitions at the destination", table.text()),
           script_of(plan.statements(sql_))});
    }
  }

  // Another kind of database's definitions are binding only where they were to be copied.
  void compare_schemas() {
    const Definitions& source = schema_.source();
    report_.remarks.insert(report_.remarks.end(), source.untranslated.begin(),
                           source.untranslated.end());
    if (!source.is_translated) {
      std::ranges::copy(
          compare_definitions(sql_, schema_,
                              [this](const TableName& table) { return followed_.contains(table); }),
          std::back_inserter(report_.obstacles));
    } else if (settings_.copies_schema) {
      for (const auto& failure : schema_.failures()) report_.obstacles.push_back(failure.second);
    } else {
      report_.remarks.emplace_back("defaults, constraints and indexes");
    }
  }

  void refresh_views() {
    const std::vector<Definition>& here = schema_.destination().objects;
    for (const Definition& view : schema_.source().objects) {
      if (!view.create.starts_with("CREATE MATERIALIZED") ||
          view.create.ends_with("WITH NO DATA") ||
          std::ranges::count(here, view.name, &Definition::name) == 0 ||
          std::ranges::count(schema_.made(), view.name) > 0)
        continue;
      const std::string refresh = "REFRESH MATERIALIZED " + view.name;
      if (const auto failure = try_statements(sql_, {refresh}))
        report_.obstacles.push_back(
            {fmt::format("cannot refresh {}: {}", view.name, failure->message()),
             fmt::format("ALTER MATERIALIZED {} OWNER TO {};", view.name, role_of(sql_))});
    }
    schema_.forget_destination();
  }

  void copy_sequences() {
    std::size_t copied = 0;
    for (const SequenceValue& sequence : schema_.source().sequences) {
      // A followed table may draw on it too, and the destination may have a table of its own for
      // it.
      const bool may_only_rise = is_left_out(sequence.table);
      TableName owner = sequence.column.empty() ? sequence.name : sequence.table;
      if (followed_.contains(owner)) owner = followed_.at(owner)->name;
      // One that a column owns may have another name here.
      const postgres::Result found = sql_.query(
          R"(SELECT coalesce((SELECT objid::regclass FROM pg_depend JOIN pg_sequence ON seqrelid = objid
                 JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
                WHERE classid = 'pg_class'::regclass AND refobjid = to_regclass($2) AND attname = $3
                LIMIT 1), to_regclass($1)))",
          {sequence.name.sql(), owner.sql(), sequence.column});
      const std::string name = found.front().text(0);
      if (name.empty() && schema_.source().is_translated) {
        report_.obstacles.push_back(
            {fmt::format("nothing numbers column {} of {} at the destination",
                         display_identifier(sequence.column), owner.text()),
             fmt::format(
                 "CREATE SEQUENCE {0} OWNED BY {1}.{2}; ALTER TABLE {1} ALTER {2} SET DEFAULT "
                 "nextval({3});",
                 TableName{owner.schema, sequence.name.table}.sql(), owner.sql(),
                 quote_identifier(sequence.column),
                 postgres::quote_literal(TableName{owner.schema, sequence.name.table}.sql()))});
      }
      if (name.empty()) continue;
      if (!sequence.last) {
        report_.obstacles.push_back(
            {fmt::format("the source's role may not read sequence {}", sequence.name.text()),
             fmt::format("grant it SELECT on {} at the source, and USAGE on its schema",
                         sequence.name.sql())});
      } else if (const auto failure = try_statements(
                     sql_,
                     {fmt::format("SELECT setval({}, {}, {}){}", postgres::quote_literal(name),
                                  *sequence.last, sequence.is_called,
                                  may_only_rise ? fmt::format(" FROM {} WHERE last_value <= {}",
                                                              name, *sequence.last)
                                                : "")})) {
        report_.obstacles.push_back(
            {fmt::format("cannot set sequence {}: {}", name, failure->message()),
             fmt::format("GRANT UPDATE ON SEQUENCE {} TO {};", name, role_of(sql_))});
      } else {
        ++copied;
      }
    }
    report_.done.push_back(
        fmt::format("copied the values of {} sequence{}", copied, copied == 1 ? "" : "s"));
  }

  postgres::Connection& sql_;
  const ReplicaSettings& settings_;
  const std::vector<TablePattern>& excluded_;
  SchemaCopy schema_;
  std::map<TableName, const TargetEntry*> followed_;
  std::set<TableName> source_tables_;
  CutoverReport report_;
};

}  // namespace

CutoverReport cut_over(postgres::Connection& sql, const ReplicaSettings& settings,
                       const SinkContext& context, const TargetTables& tables,
                       const std::vector<TablePattern>& excluded) {
  return Cutover{sql, settings, context, tables, excluded}.run();
}

}  // namespace tidemark::replica
