#include "sinks/postgres/schema/schema_copy.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/digest.h"
#include "core/text.h"
#include "pgwire/definition_reader.h"
#include "sinks/postgres/schema/labels.h"

namespace tidemark::replica {
namespace {

using Kind = Definition::Kind;

bool can_be_run_again(const Definition& object) {
  return object.kind == Kind::Option || object.create.starts_with("CREATE OR REPLACE");
}

std::string key_subject(const Table& shape) {
  std::vector<std::string> names;
  std::ranges::transform(names_of(shape, shape.key), std::back_inserter(names), quote_identifier);
  return join(names);
}

// A publication may leave a column out.
bool suits(const Definition& object, const Table& shape, bool is_generated) {
  if (object.kind == Kind::Column) return false;
  if (object.kind != Kind::Default && object.kind != Kind::NotNull && object.kind != Kind::Identity)
    return true;
  return is_generated || shape.find(object.subject);
}

// Objects are matched by name, and the server quotes only where it must.
void respell_names(postgres::Connection& sql, Definitions& definitions) {
  std::set<std::string> keywords;
  for (const postgres::ResultRow& row :
       sql.query("SELECT word FROM pg_get_keywords() WHERE catcode <> 'U'"))
    keywords.insert(row.text(0));
  for (Definition& object : definitions.objects) {
    std::string& name = object.name;
    for (std::size_t open = name.find('"'); open != std::string::npos;) {
      std::size_t close = name.find('"', open + 1);
      while (name[close + 1] == '"') close = name.find('"', close + 2);
      const std::string inside = name.substr(open + 1, close - open - 1);
      const bool is_plain = display_identifier(inside) == inside && !keywords.contains(inside);
      if (is_plain) name.replace(open, inside.size() + 2, inside);
      open = name.find('"', is_plain ? close - 1 : close + 1);
    }
  }
}

}  // namespace

SchemaCopy::SchemaCopy(postgres::Connection& sql, Definitions source,
                       const TableName& progress_table, IsCopied is_copied)
    : sql_{sql},
      source_{std::move(source)},
      common_{sql, progress_table},
      is_copied_{std::move(is_copied)} {
  if (source_.is_translated) respell_names(sql, source_);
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

std::optional<postgres::SqlError> SchemaCopy::make(const Definition& object) {
  auto failure = try_statements(sql_, {object.create});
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

bool SchemaCopy::drop(const std::string& name, const std::string& statement) {
  if (statement.empty()) return false;
  if (!try_statements(sql_, {statement})) return true;
  const auto names_here = [this] {
    std::set<std::string> names;
    for (Definition& object : postgres::read_definitions(sql_, Definitions::Scope::Objects).objects)
      names.insert(std::move(object.name));
    return names;
  };
  std::set<std::string> lost = names_here();
  lost.erase(name);
  sql_.query("SAVEPOINT dependents");
  bool is_dropped = !try_statements(sql_, {statement + " CASCADE"});
  for (const std::string& kept : names_here()) lost.erase(kept);
  is_dropped = is_dropped && std::ranges::all_of(lost, [this](const std::string& dependent) {
                 return common_.contains(dependent) || is_copied_(dependent);
               });
  if (!is_dropped) sql_.query("ROLLBACK TO dependents");
  sql_.query("RELEASE dependents");
  has_lost_dependents_ = has_lost_dependents_ || is_dropped;
  return is_dropped;
}

// A type may still be in use by rows that are on their way. A sequence that has been renamed is
// made anew, since it gets its value only at the cut-over.
void SchemaCopy::drop_lost_common(Kind first, Kind last) {
  std::set<std::string> wanted;
  for (const Definition* const object : parts_of({})) wanted.insert(object->name);
  for (const Definition& object : destination().objects) {
    const bool is_in_the_way = object.kind != Kind::Type && !object.drop.empty();
    if (is_in_the_way && object.kind >= first && object.kind <= last &&
        common_.contains(object.name) && !wanted.contains(object.name) &&
        drop(object.name, object.drop)) {
      common_.remove(object.name);
      has_lost_dependents_ = true;
    }
  }
}

bool SchemaCopy::is_due(const Definition& common) {
  const bool is_part = common.kind == Kind::Option || common.kind == Kind::DomainCheck;
  if (is_part && at_destination(common.subject) != nullptr && !common_.contains(common.subject))
    return false;
  const Definition* const there = at_destination(common.name);
  if (there == nullptr) return true;
  return (is_part || common_.contains(common.name)) && !common_.is_made_from(common) &&
         (can_be_run_again(common) || !there->drop.empty());
}

bool SchemaCopy::make_or_replace(const Definition& common) {
  bool is_made = !make(common);
  if (!is_made && at_destination(common.name) != nullptr) {
    sql_.query("SAVEPOINT replacement");
    is_made = drop(common.name, common.drop) && !make(common);
    if (!is_made) sql_.query("ROLLBACK TO replacement");
    sql_.query("RELEASE replacement");
  }
  if (is_made) common_.enter(common);
  return is_made;
}

// An object may depend on another of any kind, so creation is retried while it makes progress.
void SchemaCopy::make_common(Kind first, Kind last) {
  drop_lost_common(first, last);
  sql_.query("SET LOCAL check_function_bodies = off");
  do {
    if (std::exchange(has_lost_dependents_, false)) forget_destination();
    std::vector<const Definition*> left;
    std::ranges::copy_if(parts_of({}), std::back_inserter(left), [&](const Definition* object) {
      return object->kind >= first && object->kind <= last && is_due(*object);
    });
    while (std::erase_if(
               left, [this](const Definition* object) { return make_or_replace(*object); }) > 0) {
    }
  } while (has_lost_dependents_);
  if (first > Kind::Type) return;
  for (const auto& [type, labels] : source_.enums) {
    const auto there = destination().enums.find(type);
    if (there != destination().enums.end() && there->second != labels &&
        common_.contains("type " + type))
      follow_labels(sql_, type, labels, true);
  }
}

void SchemaCopy::create_table(const Table& shape, const ColumnTypes& types) {
  std::vector<std::string> plain;
  plain.reserve(shape.columns.size());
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
  // An expression or the partition key may need a column that the publication leaves out.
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
    return false;
  });
  std::ranges::sort(doomed, std::greater{}, &Definition::kind);
  std::erase_if(doomed, [&](const Definition* object) {
    // One that something of the user's depends on stays, and is tried again.
    if (!object->drop.empty() && !drop(object->name, object->drop)) return true;
    layout.objects.erase(object->name);
    return false;
  });
  if (doomed.empty()) return false;
  forget_destination();
  return true;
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
    if (!is_there || !layout.objects.contains(object->name))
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
    // A partitioned table with no such key of its own may have one on each leaf.
    if (own != parts.end() ? object != *own : object->kind != Kind::Key || !shape.partitioned)
      continue;
    if (!is_new && at_destination(object->name) != nullptr) continue;
    auto failure = make(*object);
    if (!failure) layout.objects[object->name] = digest_of(*object);
    if (failure && failure->sqlstate().starts_with("23")) return failure;
  }
  return std::nullopt;
}

void rename_objects(postgres::Connection& sql, Layout& layout, const TableName& from,
                    const TableName& to,
                    const std::map<std::string, std::string>& new_column_names) {
  if (layout.objects.empty() || (from == to && new_column_names.empty())) return;
  const auto quoted = [&](const std::string& name) {
    return sql.query("SELECT quote_ident($1)", {name}).front().text(0);
  };
  const std::string old_schema = ' ' + quoted(from.schema) + '.';
  const std::string new_schema = ' ' + quoted(to.schema) + '.';
  const std::string old_table = old_schema + quoted(from.table);
  const std::string new_table = new_schema + quoted(to.table);
  std::map<std::string, std::string> endings;
  for (const auto& [was, is] : new_column_names) endings['.' + quoted(was)] = '.' + quoted(is);
  for (const auto& [name, digest] : std::exchange(layout.objects, {})) {
    std::string renamed = name;
    const std::size_t at = name.rfind(old_table);
    const std::string rest = at == std::string::npos ? "" : name.substr(at + old_table.size());
    if (name.starts_with("index" + old_schema)) {
      renamed.replace(name.find(' '), old_schema.size(), new_schema);
    } else if (at != std::string::npos && (rest.empty() || rest.starts_with('.'))) {
      renamed.replace(at, std::string::npos,
                      new_table + (endings.contains(rest) ? endings.at(rest) : rest));
    }
    layout.objects[renamed] = digest;
  }
}

}  // namespace tidemark::replica
