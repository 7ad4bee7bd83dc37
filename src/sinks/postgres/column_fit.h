// Whether a column of the destination keeps the source's values. They reach it as text, through its
// type's input function, and many of those round or cut without an error. So a pair of types is
// taken only if it is known to keep each value or to refuse it.
#pragma once

#include "sinks/postgres/target.h"

namespace tidemark::replica {

enum class Fit : std::uint8_t {
  Keeps,
  // Some values would lose digits, fields or characters.
  Rounds,
  // The types are of different kinds, so the destination may respell the values that it accepts.
  Mismatch,
};

Fit fit_of(const Column& column, const Target::Field& field);
// Whether the two have the same base type, ignoring lengths and precisions.
bool is_same_type(const Column& column, const Target::Field& field);
bool is_exactly(const Column& column, const Target::Field& field);

// For pairs that keep nearly every value, and so are judged one value at a time: text into a
// varchar(n) or char(n), which drop trailing spaces, and json or a MongoDB document into jsonb,
// which drops repeated keys.
bool may_cut_a_value(const Column& column, const Target::Field& field);
inline constexpr std::string_view kRepeatsKey = "jsonb would drop a key that the value repeats";
// Why the field does not keep that value of such a pair. Empty if it does.
std::string how_it_is_cut(std::string_view value, const Target::Field& field);

// The ALTER TABLE that gives the column the source's type.
std::string retype_statement(postgres::Connection& sql, const Target& target, const Column& column);
// The ALTER TYPE that lets an enum, or an array of one, take that value.
std::string add_labels_statement(postgres::Connection& sql, const Target::Field& field,
                                 std::string_view value);

inline constexpr std::string_view kHoldsNul = "PostgreSQL's text cannot hold a NUL character";

}  // namespace tidemark::replica
