#include "sinks/postgres/schema/schema_copy.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/digest.h"
#include "core/text.h"
#include "pgwire/definition_reader.h"
#include "sinks/postgres/schema/labels.h"

namespace tidemark::replica {
namespace {

using Kind = Definition::Kind;

// Servers of two versions spell one definition differently, so the source is compared with itself.
std::string digest_of(const Definition& object) { return hex(sha256(object.create).substr(0, 4)); }

bool can_be_run_again(const Definition& object) {
  return object.kind == Kind::Option || object.create.starts_with("CREATE OR REPLACE");
}

std::string key_subject(const Table& shape) {
  std::vector<std::string> names;
  std::ranges::transform(names_of(shape, shape.key), std::back_inserter(names), quote_identifier);
  return join(names);
}

// A rule may have left the column out, or masked it with nulls.
bool suits(const Definition& object, const Table& shape, bool is_generated) {
  if (object.kind == Kind::Column) return false;
  if (object.kind != Kind::Default && object.kind != Kind::NotNull && object.kind != Kind::Identity)
    return true;
  const auto column = shape.find(object.subject);
  return column ? object.kind != Kind::NotNull || !shape.columns[*column].nullable : is_generated;
}

}  // namespace

SchemaCopy::SchemaCopy(postgres::Connection& sql, Definitions source)
    : sql_{sql}, source_{std::move(source)} {
  for (const Definition& object : source_.objects) by_table_[object.table].push_back(&object);
}

const Definitions& SchemaCopy::destination() {
  if (here_) return here_->all;
  here_ = std::make_unique<Indexed>(
      Indexed{postgres::read_definitions(sql_, Definitions::Scope::Objects)});
  for (const Definition& object : here_->all.objects) here_->by_name[object.name] = &object;
  return here_->all;
}

const Definition* SchemaCopy::at_destination(const std::string& name) {
  destination();
  const auto found = here_->by_name.find(name);
  return found == here_->by_name.end() ? nullptr : found->second;
}

const std::vector<const Definition*>& SchemaCopy::parts_of(const TableName& table) const {
  static const std::vector<const Definition*> none;
  const auto found = by_table_.find(table);
  return found == by_table_.end() ? none : found->second;
}

const Definition* SchemaCopy::find(const TableName& table, Kind kind,
                                   const std::string& column) const {
  for (const Definition* const object : parts_of(table)) {
    if (object->kind == kind && object->subject == column) return object;
  }
  return nullptr;
}

std::string SchemaCopy::generation(const TableName& table, const std::string& column) const {
  const Definition* const found = find(table, Kind::Generation, column);
  return found == nullptr ? "" : found->create.substr(found->create.find(" GENERATED ALWAYS AS ("));
}

std::optional<postgres::SqlError> SchemaCopy::make(const Definition& object,
                                                   const std::string& first) {
  auto failure = try_statements(
      sql_, first.empty() ? std::vector{object.create} : std::vector{first, object.create});
  failures_.erase(object.name);
  if (!failure) {
    made_.push_back(object.name);
    return failure;
  }
  const bool lacks_right = failure->sqlstate() == postgres::kInsufficientPrivilege;
  failures_[object.name] = {
      fmt::format("cannot make {} at the destination: {}", object.name, failure->message()),
      fmt::format("{}: {};",
                  lacks_right ? "run there as a superuser" : "remove that cause, and run there",
                  object.create)};
  return failure;
}

// One may need another of any kind, so it goes round for as long as that helps.
void SchemaCopy::make_common(Kind first, Kind last) {
  std::vector<std::pair<const Definition*, std::string>> left;
  for (const Definition* const object : parts_of({})) {
    if (object->kind < first || object->kind > last) continue;
    const Definition* const there = at_destination(object->name);
    if (there == nullptr ||
        (there->create != object->create && (can_be_run_again(*object) || !there->drop.empty())))
      left.emplace_back(object, there != nullptr ? there->drop : "");
  }
  sql_.query("SET LOCAL check_function_bodies = off");
  while (std::erase_if(left, [this](const auto& step) { return !make(*step.first, step.second); }) >
         0) {
  }
  if (first > Kind::Type) return;
  for (const auto& [type, labels] : source_.enums) {
    const auto there = destination().enums.find(type);
    if (there != destination().enums.end() && there->second != labels)
      follow_labels(sql_, type, labels, true);
  }
}

void SchemaCopy::create_table(const Table& shape, const ColumnTypes& types) {
  std::vector<std::string> plain;
  for (const Column& column : shape.columns)
    plain.push_back(quote_identifier(column.name) + ' ' + types.type(shape, column));
  std::vector<std::string> whole;
  for (const Definition* const object : parts_of(shape.name)) {
    if (object->kind != Kind::Column) continue;
    const std::string clause = generation(shape.name, object->subject);
    if (const auto sent = shape.find(object->subject)) {
      whole.push_back(plain[*sent] + clause);
    } else if (!clause.empty()) {
      whole.push_back(quote_identifier(object->subject) + ' ' + object->create + clause);
    }
  }
  for (std::size_t i = 0; i < plain.size(); ++i) {
    if (find(shape.name, Kind::Column, shape.columns[i].name) == nullptr) whole.push_back(plain[i]);
  }
  const auto partitioning = source_.partitioned.find(shape.name);
  const std::string partitions =
      partitioning == source_.partitioned.end() ? "" : " PARTITION BY " + partitioning->second.key;
  create_schema_if_missing(sql_, shape.name.schema);
  // An expression or the partition key may need a column that a rule hides.
  std::optional<postgres::SqlError> failure;
  for (const std::string& body : {'(' + join(whole) + ')' + partitions,
                                  '(' + join(plain) + ')' + partitions, '(' + join(plain) + ')'}) {
    failure = try_statements(sql_, {fmt::format("CREATE TABLE {} {}", shape.name.sql(), body)});
    if (!failure) return;
  }
  for (const Definition* const object : parts_of({})) {
    const auto cause = failures_.find(object->name);
    if (cause != failures_.end() && object->kind <= Kind::Type &&
        failure->sqlstate() == postgres::kUndefinedObject)
      throw StopError{cause->second.cause, cause->second.fix};
  }
  throw postgres::SqlError{*failure};
}

bool SchemaCopy::drop_copied(const Table& shape, Layout& layout, bool all) {
  std::map<std::string, const Definition*> wanted;
  for (const Definition* const object : parts_of(shape.name)) wanted[object->name] = object;
  std::vector<const Definition*> doomed;
  std::erase_if(layout.objects, [&](const auto& copied) {
    const auto now = wanted.find(copied.first);
    if (!all && now != wanted.end() && digest_of(*now->second) == copied.second) return false;
    const Definition* const there = at_destination(copied.first);
    if (there == nullptr) return true;
    const bool is_current = now != wanted.end() && now->second->create == there->create;
    const bool is_key = (there->kind == Kind::Key || there->kind == Kind::Index) &&
                        there->subject == key_subject(shape);
    // A generated column that is sent is the migration's to alter.
    if (is_current &&
        (!all || is_key || (there->kind == Kind::Generation && shape.find(there->subject))))
      return false;
    doomed.push_back(there);
    return true;
  });
  std::ranges::sort(doomed, std::greater{}, &Definition::kind);
  for (const Definition* const object : doomed) {
    const bool has_dependents = object->kind == Kind::Key || object->kind == Kind::Index;
    if (!object->drop.empty())
      try_statements(sql_, {object->drop + (has_dependents ? " CASCADE" : "")});
  }
  if (!doomed.empty()) forget_destination();
  return !doomed.empty();
}

bool SchemaCopy::make_missing(const Table& shape, Layout& layout, Kind first, Kind last,
                              bool is_new) {
  bool has_made = false;
  for (const Definition* const object : parts_of(shape.name)) {
    if (object->kind < first || object->kind > last ||
        !suits(*object, shape, find(shape.name, Kind::Generation, object->subject) != nullptr))
      continue;
    const bool is_there =
        is_new ? object->kind == Kind::Generation : at_destination(object->name) != nullptr;
    if (!is_there && make(*object)) continue;
    has_made = has_made || !is_there;
    layout.objects[object->name] = digest_of(*object);
  }
  return has_made;
}

std::optional<postgres::SqlError> SchemaCopy::make_key(const Table& shape, Layout& layout,
                                                       bool is_new) {
  const std::string subject = key_subject(shape);
  const auto is_the_key = [&](const Definition* object) {
    return (object->kind == Kind::Key || object->kind == Kind::Index) && object->subject == subject;
  };
  const std::vector<const Definition*>& parts = parts_of(shape.name);
  const auto own = std::ranges::find_if(parts, is_the_key);
  for (const Definition* const object : parts) {
    // Or else its leaves have it.
    if (own != parts.end() ? object != *own : object->kind != Kind::Key || !shape.partitioned)
      continue;
    if (!is_new && at_destination(object->name) != nullptr) continue;
    auto failure = make(*object);
    if (!failure) layout.objects[object->name] = digest_of(*object);
    if (failure && failure->sqlstate().starts_with("23")) return failure;
  }
  return std::nullopt;
}

}  // namespace tidemark::replica
