// What a SchemaFollower does about the fields of composite types.

#include <fmt/core.h>

#include "os/log.h"
#include "sinks/postgres/schema/follower.h"

namespace tidemark::replica {
namespace {

std::string difference(const TargetEntry& entry, const Column& column,
                       const CompositeChange& change) {
  return fmt::format("column {} of {} holds type {}, which has other fields at the destination",
                     display_identifier(column.name), entry.name.text(), change.type);
}

std::string fix_by_hand(const CompositeChange& change) {
  return script_of(change.statements()) +
         (change.drops.empty()
              ? ""
              : " (a dropped field's values go from every table of the destination "
                "that has the type, and this sink's are then read again)");
}

// The column's number at the destination, if it is there and the source's holds a composite type.
std::optional<int> place_of_composite(const TargetEntry& entry, const Column& column) {
  if (!column.type->composite || !entry.target || !entry.target->fields.contains(column.name))
    return std::nullopt;
  return entry.target->fields.at(column.name).number;
}

}  // namespace

bool SchemaFollower::may_alter_type(const TargetEntry& entry, const CompositeChange& change) const {
  const bool is_made = schema_ && schema_->common().contains("type " + change.type);
  return change.table == 0 && change.is_owned && entry.may_alter &&
         (is_made || settings_.alter_tables);
}

bool SchemaFollower::is_of_followed_table(const CompositeChange& change) const {
  return change.table != 0 && std::ranges::any_of(entries_, [&](const auto& entry) {
           return entry.second.oid() == change.table;
         });
}

void SchemaFollower::inspect_composites(TargetEntry& entry) {
  for (const Column& column : entry.at_start->columns) {
    if (!entry.target) return;
    for (const CompositeChange& change : composite_changes(sql_, *entry.target, column, true)) {
      if (is_of_followed_table(change)) continue;
      if (!may_alter_type(entry, change))
        throw StopError{difference(entry, column, change), fix_by_hand(change)};
    }
    if (has_other_fields(entry, column) || will_get_other_fields(entry, column)) {
      entry.outdated_by =
          fmt::format("has column {} of a type that was altered", display_identifier(column.name));
    }
  }
}

// A claim may be from before fields were noted. Then a dropped one may have gone since the load.
bool SchemaFollower::has_other_fields(const TargetEntry& entry, const Column& column) const {
  const std::optional<int> place = place_of_composite(entry, column);
  if (!place || !entry.target) return false;
  const FieldsDigest now = digest_of_fields(sql_, *entry.target, *place);
  const auto then = entry.layout.composites.find(*place);
  return then == entry.layout.composites.end() ? now.has_dropped_field : then->second != now.text;
}

bool SchemaFollower::will_get_other_fields(const TargetEntry& entry, const Column& column) const {
  return entry.target &&
         std::ranges::any_of(composite_changes(sql_, *entry.target, column, false),
                             [&](const auto& change) { return may_alter_type(entry, change); });
}

void SchemaFollower::note_composites(const Steps& steps) {
  for (auto& [id, entry] : entries_) {
    std::map<int, std::string> digests;
    for (const Column& column : entry.at_start->columns) {
      if (const auto place = place_of_composite(entry, column); place && entry.target)
        digests[*place] = digest_of_fields(sql_, *entry.target, *place).text;
    }
    if (std::exchange(entry.layout.composites, digests) != digests) steps.record(id);
  }
}

void SchemaFollower::follow_composites(bool are_tables_done) {
  for (const auto& [id, entry] : entries_) {
    for (const Column& column : entry.at_start->columns) {
      if (!entry.target) break;
      for (const CompositeChange& change :
           composite_changes(sql_, *entry.target, column, !are_tables_done)) {
        if (may_alter_type(entry, change)) {
          alter_type(change);
        } else if (are_tables_done) {
          refuse_type(entry, column, change);
        }
      }
    }
  }
}

// A table that the sink writes must keep its columns, whatever its row type needs.
void SchemaFollower::refuse_type(const TargetEntry& entry, const Column& column,
                                 const CompositeChange& change) const {
  throw StopError{difference(entry, column, change),
                  is_of_followed_table(change)
                      ? fmt::format("ALTER TABLE {} ALTER {} TYPE text;", entry.name.sql(),
                                    quote_identifier(column.name))
                      : fix_by_hand(change)};
}

void SchemaFollower::alter_type(const CompositeChange& change) {
  CompositeChange left = change;
  // An index or a check that was copied may depend on the field.
  if (schema_)
    std::erase_if(left.drops, [this](const auto& drop) { return schema_->drop("", drop); });
  if (const auto failure = try_statements(sql_, left.statements())) {
    std::vector<std::string> statements = change.statements();
    for (std::string& statement : statements) statement += " CASCADE";
    throw StopError{fmt::format("type {} has other fields at the source, and cannot follow: {}",
                                change.type, failure->message()),
                    script_of(statements) + " which also drops what depends on a dropped field"};
  }
  if (schema_) schema_->forget_destination();
  log::info("altered type {}: {}", change.type, script_of(change.statements()));
}

void SchemaFollower::require_current_types(TableId table) const {
  const auto has_fields = [](const Column& column) { return column.type->composite != nullptr; };
  if (std::ranges::any_of(entries_.at(table).at_start->columns, has_fields))
    definitions_(Definitions::Scope::Partitions);
}

}  // namespace tidemark::replica
