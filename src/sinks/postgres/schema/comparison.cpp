#include "sinks/postgres/schema/comparison.h"

#include <fmt/core.h>

#include <algorithm>

#include "pgwire/definition_reader.h"

namespace tidemark::replica {
namespace {

using Kind = Definition::Kind;

class SchemaComparison {
 public:
  SchemaComparison(postgres::Connection& sql, SchemaCopy& schema,
                   const std::function<bool(const TableName&)>& is_followed)
      : sql_{sql}, schema_{schema}, is_followed_{is_followed} {
    for (const Definition& object : schema.destination().objects) here_[object.name] = &object;
    for (const Definition& object : schema.source().objects) {
      source_[object.name] = &object;
      if (object.kind == Kind::Other && object.table != TableName{}) tables_.insert(object.table);
    }
  }

  std::vector<Problem> run() {
    std::vector<Problem> problems;
    for (const Definition& object : schema_.source().objects) {
      if (object.kind == Kind::Schema ||
          (tables_.contains(object.table) && !is_followed_(object.table)))
        continue;
      const auto there = here_.find(object.name);
      // An option is reported with what it belongs to.
      if (there == here_.end() ? object.kind == Kind::Option && !here_.contains(object.subject)
                               : is_alike(object, *there->second))
        continue;
      problems.push_back(difference(object, there == here_.end() ? nullptr : there->second));
    }
    for (const Definition& object : schema_.destination().objects) {
      if (source_.contains(object.name) || !is_in_the_way(object)) continue;
      problems.push_back(
          {fmt::format(
               "the source lacks {}, which could refuse or change what the application does",
               object.name),
           object.drop + ';'});
    }
    return problems;
  }

 private:
  static std::vector<std::string> replacement(const Definition& object, const Definition* there) {
    if (object.create.empty() || object.kind == Kind::Column ||
        (there != nullptr && object.kind == Kind::Type))
      return {};
    if (there == nullptr || there->drop.empty()) return {object.create};
    return {there->drop, object.create};
  }

  Problem difference(const Definition& object, const Definition* there) {
    if (schema_.failures().contains(object.name) && there == nullptr)
      return schema_.failures().at(object.name);
    std::vector<std::string> statements = replacement(object, there);
    // Replacing it in place spares what depends on it.
    if (statements.size() > 1 && object.create.starts_with("CREATE OR REPLACE") &&
        spelling_after({object.create}, object.name))
      statements = {object.create};
    if (statements.size() > 1 && !spelling_after(statements, object.name))
      statements.front() += " CASCADE";
    const bool cascades =
        !statements.empty() && statements.front().ends_with(" CASCADE") && statements.size() > 1;
    return {fmt::format("{} is {} the destination", object.name,
                        there != nullptr ? "not the same at" : "not copied to"),
            statements.empty()
                ? "make it there as `pg_dump` shows it in the source"
                : script_of(statements) + (cascades ? " which also drops what depends on it" : "")};
  }

  // The object's definition as it would be after the statements, which are then rolled back.
  // Nothing if they fail.
  std::optional<std::string> spelling_after(const std::vector<std::string>& statements,
                                            const std::string& name) {
    std::optional<std::string> spelling;
    sql_.query("SAVEPOINT trial");
    if (!try_statements(sql_, statements)) {
      const Definitions after = postgres::read_definitions(sql_, Definitions::Scope::Objects);
      const auto found = std::ranges::find(after.objects, name, &Definition::name);
      if (found != after.objects.end()) spelling = found->create;
    }
    sql_.query("ROLLBACK TO trial");
    sql_.query("RELEASE trial");
    return spelling;
  }

  bool is_alike(const Definition& object, const Definition& there) {
    // A sequence is compared by its options, and an extension may be in any schema.
    if (object.create == there.create || object.kind == Kind::Sequence ||
        object.kind == Kind::Extension)
      return true;
    if (object.kind == Kind::Type)
      return has_labels_of(object.name.substr(object.name.find(' ') + 1));
    // A server of another version may only spell it differently.
    if (schema_.common().is_made_from(object)) return true;
    std::vector<std::string> statements = replacement(object, &there);
    if (statements.size() > 1 && statements.front().starts_with("DROP"))
      statements.front() += " CASCADE";
    return !statements.empty() && spelling_after(statements, object.name) == there.create;
  }

  // An enum keeps labels that the source has lost.
  bool has_labels_of(const std::string& type) {
    const auto labels = schema_.source().enums.find(type);
    if (labels == schema_.source().enums.end() || !schema_.destination().enums.contains(type))
      return false;
    std::vector<std::string> shared = schema_.destination().enums.at(type);
    std::erase_if(shared, [&](const std::string& label) {
      return std::ranges::count(labels->second, label) == 0;
    });
    return shared == labels->second;
  }

  [[nodiscard]] bool is_in_the_way(const Definition& extra) const {
    if (extra.drop.empty()) return false;
    if (extra.kind == Kind::DomainCheck) return source_.contains(extra.subject);
    // A call could then mean either.
    if (extra.kind == Kind::Function) return has_overload_in_source(extra.name);
    if (!is_followed_(extra.table))
      return extra.kind == Kind::ForeignKey && refers_to_followed(extra);
    const bool is_sources_column =
        schema_.find(extra.table, Kind::Column, extra.subject) != nullptr;
    switch (extra.kind) {
      case Kind::Generation:
      case Kind::Default:
      case Kind::Identity: return is_sources_column;
      case Kind::NotNull: return is_sources_column || !is_filled_here(extra);
      case Kind::Index:
        return extra.create.starts_with("CREATE UNIQUE") && !is_unique_in_source(extra);
      case Kind::Key: return !is_unique_in_source(extra);
      case Kind::Check:
      case Kind::ForeignKey:
      case Kind::Trigger: return true;
      default: return false;
    }
  }

  [[nodiscard]] bool has_overload_in_source(const std::string& function) const {
    const std::string stem = function.substr(0, function.find('(') + 1);
    const auto next = source_.lower_bound(stem);
    return next != source_.end() && next->first.starts_with(stem);
  }

  [[nodiscard]] bool refers_to_followed(const Definition& key) const {
    return std::ranges::any_of(tables_, [&](const TableName& table) {
      return is_followed_(table) &&
             key.create.find(fmt::format("REFERENCES {}(", table.text())) != std::string::npos;
    });
  }

  [[nodiscard]] bool is_filled_here(const Definition& not_null) const {
    const std::string column = not_null.name.substr(std::string_view{"NOT NULL on "}.size());
    return std::ranges::any_of(
        std::array{"the default of ", "the identity of ", "the expression of "},
        [&](const char* filler) { return here_.contains(filler + column); });
  }

  [[nodiscard]] bool is_unique_in_source(const Definition& key) const {
    return !key.subject.empty() && (schema_.find(key.table, Kind::Key, key.subject) != nullptr ||
                                    schema_.find(key.table, Kind::Index, key.subject) != nullptr);
  }

  postgres::Connection& sql_;
  SchemaCopy& schema_;
  const std::function<bool(const TableName&)>& is_followed_;
  // By name.
  std::map<std::string, const Definition*> source_;
  std::map<std::string, const Definition*> here_;
  // The source's tables.
  std::set<TableName> tables_;
};

}  // namespace

std::vector<Problem> compare_definitions(postgres::Connection& sql, SchemaCopy& schema,
                                         const std::function<bool(const TableName&)>& is_followed) {
  return SchemaComparison{sql, schema, is_followed}.run();
}

}  // namespace tidemark::replica
