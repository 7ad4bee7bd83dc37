#include "sinks/postgres/target_tables.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "format/json_text.h"

namespace tidemark::replica {

TargetTables::TargetTables(postgres::Connection& sql, TargetOptions options,
                           const SinkContext& context, bool is_the_source)
    : sql_{sql}, options_{std::move(options)} {
  constexpr std::size_t kLongestName = 63;
  std::map<TableName, TableName> sources;
  for (const auto& [shape, rename] : context.tables) {
    const TableName name = options_.name_of({shape, rename});
    const TableName& source = shape->name;
    const auto refuse = [&](const std::string& problem) {
      return UsageError{
          fmt::format("{} would be written to {}, {}", source.text(), name.text(), problem),
          "give it another name with the sink's schema or rename"};
    };
    if (const auto [first, is_new] = sources.emplace(name, shape->name); !is_new) {
      throw refuse("a duplicate destination: so would " + first->second.text());
    }
    // A load would start by emptying it.
    if (is_the_source && context.source_tables.contains(name))
      throw refuse("which is one of the source's own tables");
    if (std::max(name.schema.size(), name.table.size()) > kLongestName)
      throw refuse("which is longer than 63 bytes");

    const Entry& entry = entries_[shape->id] = {name, shape, Target::find(sql, name)};
    if (entry.target) {
      require_fit(*entry.target, *shape, options_.add_columns);
    } else if (!options_.create_tables) {
      throw StopError{fmt::format("the destination has no table {}", name.text()),
                      "create it, or set create_tables = true"};
    }
  }
}

Target TargetTables::existing(const TableName& name) {
  std::optional<Target> target = Target::find(sql_, name);
  if (!target) throw RetryError{fmt::format("table {} has been dropped", name.text())};
  return std::move(*target);
}

void TargetTables::create_missing() {
  for (auto& [id, entry] : entries_) {
    if (!entry.target) {
      create_table(sql_, entry.name, *entry.at_start);
    } else if (!options_.add_columns ||
               !add_missing_columns(sql_, *entry.target, *entry.at_start)) {
      continue;
    }
    entry.target = existing(entry.name);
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

const Statements* TargetTables::prepared(const Table& shape) const {
  const Statements* const statements = entries_.at(shape.id).statements.get();
  return statements != nullptr && &statements->shape() == &shape ? statements : nullptr;
}

const Statements& TargetTables::prepare(const Table& shape) {
  Entry& entry = entries_.at(shape.id);
  Target target = existing(entry.name);
  if (target.oid != entry.oid())
    throw RetryError{fmt::format("table {} has been replaced", entry.name.text())};
  require_fit(target, shape, options_.add_columns);
  if (add_missing_columns(sql_, target, shape)) target = existing(entry.name);
  entry.statements = std::make_unique<Statements>(shape, std::move(target));
  return *entry.statements;
}

}  // namespace tidemark::replica
