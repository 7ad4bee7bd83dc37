#include "sinks/postgres/schema/migration.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/digest.h"
#include "core/text.h"
#include "sinks/postgres/column_fit.h"

namespace tidemark::replica {
namespace {

using postgres::Connection;

constexpr const char* kPartitionColumnsQuery = R"(
  SELECT attname FROM pg_partition_tree($1::oid) JOIN pg_partitioned_table ON partrelid = relid
   CROSS JOIN unnest(partattrs::int2[]) AS number
    LEFT JOIN pg_attribute ON attrelid = relid AND attnum = number)";

std::optional<std::size_t> find_number(const Table& shape, int number) {
  const auto found = std::ranges::find(shape.columns, number, &Column::number);
  if (found == shape.columns.end()) return std::nullopt;
  return static_cast<std::size_t>(found - shape.columns.begin());
}

const std::string* name_at(const Target& target, int number) {
  for (const auto& [name, field] : target.fields) {
    if (field.number == number) return &name;
  }
  return nullptr;
}

std::set<std::string> names_at(const Target& target, const std::set<int>& numbers) {
  std::set<std::string> names;
  for (const int number : numbers) {
    const std::string* const name = name_at(target, number);
    names.insert(name != nullptr ? *name : "");
  }
  return names;
}

bool is_widening(const Column& column, const Target::Field& field) {
  const bool is_whole = column.type->kind == TypeKind::Integer && field.scalar.starts_with("int");
  return field.is_built_in && !field.is_array && !column.type->element &&
         (is_whole || is_same_type(column, field));
}

// A query that fails is taken to have found something.
bool finds(Connection& sql, const std::string& query) try {
  return !sql.query(query, {}, postgres::kNoTimeout).empty();
} catch (const postgres::SqlError&) {
  return true;
}

std::string stand_in(const std::string& column) {
  return "tidemark_" + hex(sha256(column).substr(0, 4));
}

std::string without_collation(const std::string& type) {
  return type.substr(0, type.find(" COLLATE "));
}

}  // namespace

Migration::Migration(Connection& sql, const Setup& setup)
    : table_{setup.target.name}, only_{setup.target.only()} {
  Holders holders = find_holders(setup);
  for (std::size_t i = 0; i < setup.shape.columns.size(); ++i) plan_column(setup, i, holders);
  if (!setup.is_full_copy) plan_key(sql, setup, holders);
  for (const auto& [index, holder] : holders) {
    const Target::Field& field = setup.target.fields.at(holder.first);
    const bool is_adopted = holder.second == nullptr && !setup.layout.columns.empty() &&
                            !setup.layout.columns.contains(field.number) && !field.generated;
    if (is_adopted && finds(sql, fmt::format("SELECT FROM {} WHERE {} IS NOT NULL LIMIT 1", only_,
                                             quote_identifier(holder.first))))
      outdated_by_ = fmt::format("has a new column {}, which has other values at the destination",
                                 display_identifier(holder.first));
  }
}

Migration::Holders Migration::find_holders(const Setup& setup) {
  const Table& shape = setup.shape;
  Holders holders;
  for (const auto& [place, copied] : setup.layout.columns) {
    const auto column =
        setup.follows_numbers ? find_number(shape, copied.number) : shape.find(copied.name);
    const std::string* const name = name_at(setup.target, place);
    // One that a person has given a name of their own is theirs.
    if (name == nullptr ||
        (*name != copied.name && (!column || *name != shape.columns[*column].name))) {
      if (column)
        outdated_by_ =
            fmt::format("has lost column {} at the destination", display_identifier(copied.name));
    } else if (column) {
      holders[*column] = {*name, &copied};
    } else if (setup.drops_columns ||
               (setup.may_alter && setup.layout.is_made && setup.layout.key.contains(place))) {
      // A column of the former key can be neither cleared nor left without a value.
      drops_.insert(*name);
    }
  }
  return holders;
}

void Migration::plan_column(const Setup& setup, std::size_t index, Holders& holders) {
  const Column& column = setup.shape.columns[index];
  const bool is_anothers = std::ranges::any_of(holders, [&](const auto& holder) {
    return holder.first != index && holder.second.first == column.name;
  });
  // A person need not drop a column only to add it again, since its rows are read again.
  if (!setup.may_alter && !holders.contains(index) && drops_.contains(column.name) &&
      setup.target.fields.at(column.name).exact_type == setup.types.type(setup.shape, column))
    drops_.erase(column.name);
  const bool has_namesake =
      setup.target.fields.contains(column.name) && !is_anothers && !drops_.contains(column.name);
  const auto holder = holders.find(index);
  if (holder != holders.end() && holder->second.first != column.name) {
    if (has_namesake) {
      drops_.insert(holder->second.first);
      outdated_by_ = fmt::format("has column {} in another place at the destination",
                                 display_identifier(column.name));
      holders.erase(holder);
    } else {
      renames_[holder->second.first] = column.name;
    }
  }
  if (has_namesake) holders.try_emplace(index, column.name, nullptr);
  if (holders.contains(index)) {
    plan_type(setup, index, holders.at(index).first, holders.at(index).second);
    return;
  }
  added_names_.push_back(column.name);
  adds_.push_back(fmt::format("ADD {} {}{}", quote_identifier(column.name),
                              setup.types.type(setup.shape, column),
                              setup.types.generation(setup.shape, column)));
}

void Migration::plan_type(const Setup& setup, std::size_t index, const std::string& holder,
                          const Layout::Copied* copied) {
  const Column& column = setup.shape.columns[index];
  const Target::Field& field = setup.target.fields.at(holder);
  const bool is_new_to_table = copied == nullptr && !setup.layout.columns.empty();
  if (field.generated) {
    // A column that has only ever been computed at the destination is its owner's choice.
    const bool has_own_values =
        setup.is_full_copy ? setup.types.generation(setup.shape, column).empty()
                           : !column.is_generated &&
                                 (is_new_to_table || (copied != nullptr && copied->is_generated));
    if (!has_own_values) return;
    ungenerated_.push_back(column.name);
  }
  const bool has_changed = copied != nullptr
                               ? copied->type != setup.types.signature(setup.shape, column)
                               : setup.layout.is_made || is_new_to_table;
  const Type& scalar = column.type->element ? *column.type->element : *column.type;
  const bool is_enum_only_here = !field.enum_type.empty() && !scalar.labels;
  const bool changes_values = fit_of(column, field) != Fit::Keeps || is_enum_only_here ||
                              (field.scalar == "bpchar" && !is_exactly(column, field));
  const bool follows =
      setup.may_alter && (setup.layout.is_made || (copied != nullptr && field.scalar != "text"));
  const bool was_alike =
      copied != nullptr && copied->type == field.exact_type && !is_widening(column, field);
  if (!has_changed || !(follows || changes_values || was_alike)) return;
  const std::string type = setup.types.type(setup.shape, column);
  if (type == field.exact_type && !setup.is_full_copy) return;
  retypes_.push_back({column.name, holder, type, is_widening(column, field),
                      std::ranges::count(setup.shape.key, index) > 0, field.has_default});
}

void Migration::plan_key(Connection& sql, const Setup& setup, const Holders& holders) {
  const Target& target = setup.target;
  const Table& shape = setup.shape;
  const auto held_in = [&](const std::vector<std::size_t>& columns) {
    std::set<std::string> names;
    for (const std::size_t i : columns)
      names.insert(holders.contains(i) ? holders.at(i).first : "");
    return names;
  };
  const std::set<std::string> former = names_at(target, setup.layout.key);
  const std::set<std::string> key = held_in(shape.key);
  const bool has_index = key.empty() || std::ranges::count(target.unique_keys, key) > 0;
  const bool is_ours = setup.may_alter && setup.layout.is_made;
  const bool has_changed = !setup.layout.columns.empty() && key != former;
  if (!(is_ours ? has_changed || !has_index : has_changed && !has_index)) return;
  // An index that the source still has would refuse none of its rows.
  for (const auto& [columns, drop] : target.key_drops) {
    const bool is_former = columns == former || (is_ours && former.empty() && columns != key &&
                                                 target.key_drops.size() == 1);
    if (is_former && (is_ours || columns != held_in(shape.declared_key))) key_drop_ = drop;
  }
  if (has_index) return;
  must_check_key_ = true;
  key_statements_ =
      is_ours && target.key_drops.size() <= (key_drop_.empty() ? 0U : 1U) && !target.partitioned
          ? std::vector{fmt::format("ALTER TABLE {} ADD PRIMARY KEY ({})", table_.sql(),
                                    quoted_names(shape, shape.key))}
          : key_statements(sql, target, shape);
  if (!key.contains(""))
    std::ranges::transform(key, std::back_inserter(key_values_), quote_identifier);
}

bool Migration::alters() const {
  return !drops_.empty() || !renames_.empty() || !retypes_.empty() || !ungenerated_.empty() ||
         !key_drop_.empty() || !key_statements_.empty();
}

std::string Migration::summary() const {
  std::vector<std::string> parts;
  parts.reserve(renames_.size());
  for (const auto& [from, to] : renames_)
    parts.push_back(
        fmt::format("column {} is now {}", display_identifier(from), display_identifier(to)));
  for (const std::string& name : drops_)
    parts.push_back(fmt::format("column {} is gone", display_identifier(name)));
  for (const Retype& column : retypes_)
    parts.push_back(
        fmt::format("column {} is of type {}", display_identifier(column.name), column.type));
  for (const std::string& name : ungenerated_)
    parts.push_back(fmt::format("column {} is no longer generated", display_identifier(name)));
  if (!key_drop_.empty() || !key_statements_.empty()) parts.emplace_back("the key is another");
  for (const std::string& name : added_names_)
    parts.push_back(fmt::format("column {} is new", display_identifier(name)));
  return join(parts);
}

// A name that another column has yet to give up is freed first. Then a dropped one has it no more.
std::vector<std::string> Migration::renames() const {
  std::vector<std::string> statements;
  const auto rename = [&](const std::string& from, const std::string& to) {
    statements.push_back(fmt::format("ALTER TABLE {} RENAME {} TO {}", table_.sql(),
                                     quote_identifier(from), quote_identifier(to)));
  };
  std::map<std::string, std::string> moved;
  for (const auto& [from, to] : renames_) {
    if (!renames_.contains(to) && !drops_.contains(to)) continue;
    moved[to] = stand_in(to);
    rename(to, moved[to]);
  }
  for (const auto& [from, to] : renames_) rename(moved.contains(from) ? moved.at(from) : from, to);
  for (const std::string& name : ungenerated_)
    statements.push_back(fmt::format("ALTER TABLE {} ALTER {} DROP EXPRESSION", table_.sql(),
                                     quote_identifier(name)));
  return statements;
}

std::vector<std::string> Migration::rest(Rows rows) const {
  std::vector<std::string> statements;
  const auto alter = [&](const std::string& action) {
    statements.push_back(fmt::format("ALTER TABLE {} {}", table_.sql(), action));
  };
  if (!key_drop_.empty()) statements.push_back(key_drop_);
  if (rows == Rows::Deleted) statements.push_back("DELETE FROM " + only_);
  for (const std::string& name : drops_) {
    const bool was_moved =
        std::ranges::any_of(renames_, [&](const auto& rename) { return rename.second == name; });
    alter("DROP IF EXISTS " + quote_identifier(was_moved ? stand_in(name) : name));
  }
  for (const Retype& column : retypes_) {
    const std::string name = quote_identifier(column.name);
    const bool clears = rows == Rows::Deleted || (rows == Rows::Cleared && !column.is_key);
    if (column.is_widening && rows == Rows::Cast) {
      alter(fmt::format("ALTER {} TYPE {}", name, column.type));
      continue;
    }
    if (column.has_default && !column.is_widening)
      alter(fmt::format("ALTER {} DROP DEFAULT", name));
    if (clears && rows == Rows::Cleared) alter(fmt::format("ALTER {} DROP NOT NULL", name));
    alter(fmt::format(
        "ALTER {} TYPE {} USING {}", name, column.type,
        clears ? "NULL" : fmt::format("{}::text::{}", name, without_collation(column.type))));
  }
  if (!adds_.empty()) alter(join(adds_));
  statements.insert(statements.end(), key_statements_.begin(), key_statements_.end());
  return statements;
}

Migration::Rows Migration::least_for_rows(Connection& sql) const {
  Rows least = Rows::Cast;
  for (const Retype& column : retypes_) {
    // A cast that loses nothing cannot make two keys one, nor break a length.
    const std::string value = quote_identifier(column.former_name);
    if (!finds(sql, fmt::format("SELECT FROM {0} WHERE {1}::text::{2}::text <> {1}::text LIMIT 1",
                                only_, value, without_collation(column.type))))
      continue;
    least = std::max(least, column.is_key ? Rows::Deleted : Rows::Cleared);
  }
  if (!must_check_key_) return least;
  const std::string key = key_values_.empty() ? "NULL::int" : join(key_values_);
  return finds(sql,
               fmt::format(
                   "SELECT FROM {0} GROUP BY {1} HAVING count(*) > 1 OR num_nulls({1}) > 0 LIMIT 1",
                   only_, key))
             ? Rows::Deleted
             : least;
}

std::vector<std::string> key_statements(Connection& sql, const Target& target, const Table& shape) {
  const std::set<std::string> key = names_of(shape, shape.key);
  const auto index_on = [&](const TableName& table) {
    return fmt::format("CREATE UNIQUE INDEX ON {} ({})", table.sql(),
                       quoted_names(shape, shape.key));
  };
  bool covers_partitioning = true;
  if (target.partitioned) {
    for (const postgres::ResultRow& row :
         sql.query(kPartitionColumnsQuery, {std::to_string(target.oid)}))
      covers_partitioning = covers_partitioning && key.contains(row.text(0));
  }
  if (covers_partitioning || target.leaf_keys.empty()) return {index_on(target.name)};
  std::vector<std::string> statements;
  for (const auto& [leaf, keys] : target.leaf_keys) {
    if (!keys.contains(key)) statements.push_back(index_on(leaf));
  }
  return statements;
}

std::string script_of(const std::vector<std::string>& statements) {
  return join(statements, "; ") + ';';
}

}  // namespace tidemark::replica
