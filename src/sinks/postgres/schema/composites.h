// A composite value lists its fields by position. A type at the destination that has other fields
// than the source's refuses the value, or worse, takes it under the wrong names.
#pragma once

#include "sinks/postgres/target.h"

namespace tidemark::replica {

// What gives one of the destination's composite types the fields of the source's.
struct CompositeChange {
  // In SQL, with its schema.
  std::string type;
  // See Composite::table.
  Oid table = 0;
  bool is_owned = false;
  // These come first.
  std::vector<std::string> drops;
  std::vector<std::string> rest;

  [[nodiscard]] std::vector<std::string> statements() const;
};

// For the destination's type of the column, and those inside it. With `only_namesakes`, for a
// column that may yet be renamed or retyped, a type of another name than the source's is left.
// Only reads.
std::vector<CompositeChange> composite_changes(postgres::Connection& sql, const Target& target,
                                               const Column& column, bool only_namesakes);

// Of the fields of every composite type in a column of the destination.
struct FieldsDigest {
  // Tells a field from one that was dropped and added again, which has lost its values.
  std::string text;
  bool has_dropped_field = false;
};
FieldsDigest digest_of_fields(postgres::Connection& sql, const Target& target, int column);

}  // namespace tidemark::replica
