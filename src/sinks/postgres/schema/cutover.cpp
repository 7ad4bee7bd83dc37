#include "sinks/postgres/schema/cutover.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "sinks/postgres/privileges.h"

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
        schema_{sql, context.definitions(Definitions::Scope::SequenceValues)} {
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
    compare_tables();
    compare_objects();
    copy_sequences();
    report_.remarks.emplace_back("roles, owners, grants, comments and settings");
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
    if (entry.name != table) {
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

  void compare_objects() {
    std::map<std::string, const Definition*> here;
    for (const Definition& object : schema_.destination().objects) here[object.name] = &object;
    for (const Definition& object : schema_.source().objects) {
      const auto found = here.extract(object.name);
      const bool is_needless =
          object.kind == Kind::Schema || object.kind == Kind::Option || is_left_out(object.table);
      if (is_needless || (found && !differs(object, *found.mapped()))) continue;
      const auto failure = schema_.failures().find(object.name);
      const bool has_sql = !found && !object.create.empty() && object.kind != Kind::Column;
      report_.obstacles.push_back(
          failure != schema_.failures().end()
              ? failure->second
              : Problem{fmt::format("{} is {} the destination", object.name,
                                    found ? "not the same at" : "not copied to"),
                        has_sql
                            ? object.create + ';'
                            : "make it there as `pg_dump --schema-only` shows it in the source"});
    }
    for (const auto& [name, object] : here) {
      if (object->kind != Kind::ForeignKey || source_tables_.contains(object->table)) continue;
      const auto refers_to = [&key = object->create](const auto& table) {
        return key.find(fmt::format("REFERENCES {}(", table.first.text())) != std::string::npos;
      };
      if (std::ranges::any_of(followed_, refers_to))
        report_.obstacles.push_back(
            {fmt::format("the source lacks {}, which could refuse the application's deletes", name),
             object->drop + ';'});
    }
  }

  // Only where servers of all versions spell alike. An enum keeps labels that the source has lost.
  bool differs(const Definition& object, const Definition& here) {
    if (object.kind != Kind::Column && object.kind != Kind::Type) return false;
    const std::string type = object.name.substr(object.name.find(' ') + 1);
    const auto labels = schema_.source().enums.find(type);
    if (labels == schema_.source().enums.end() || !schema_.destination().enums.contains(type))
      return object.create != here.create;
    std::vector<std::string> shared = schema_.destination().enums.at(type);
    std::erase_if(shared, [&](const std::string& label) {
      return std::ranges::count(labels->second, label) == 0;
    });
    return shared != labels->second;
  }

  void copy_sequences() {
    std::size_t copied = 0;
    for (const SequenceValue& sequence : schema_.source().sequences) {
      if (is_left_out(sequence.table)) continue;
      // One that a column owns may have another name here.
      const postgres::Result found = sql_.query(
          "SELECT coalesce((SELECT objid::regclass FROM pg_depend JOIN pg_sequence ON seqrelid = "
          "objid"
          "  JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid"
          " WHERE classid = 'pg_class'::regclass AND refobjid = to_regclass($2) AND attname = $3 "
          "LIMIT 1),"
          " to_regclass($1))",
          {sequence.name.sql(), (sequence.column.empty() ? sequence.name : sequence.table).sql(),
           sequence.column});
      const std::string name = found.front().text(0);
      if (name.empty()) continue;
      if (!sequence.last) {
        report_.obstacles.push_back(
            {fmt::format("the source's role may not read sequence {}", sequence.name.text()),
             fmt::format("grant it SELECT on {} at the source, and USAGE on its schema",
                         sequence.name.sql())});
      } else if (const auto failure = try_statements(
                     sql_, {fmt::format("SELECT setval({}, {}, {})", postgres::quote_literal(name),
                                        *sequence.last, sequence.is_called)})) {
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
