#include "sinks/postgres/column_fit.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "format/json_members.h"

namespace tidemark::replica {
namespace {

using Names = std::initializer_list<std::string_view>;

// The modifier of a character type or a numeric counts the four bytes of a value's header.
constexpr std::int32_t kHeaderSize = 4;

bool is_one_of(std::string_view name, Names names) { return std::ranges::count(names, name) > 0; }

const Type& scalar_of(const Column& column) {
  return column.type->element ? *column.type->element : *column.type;
}

std::int32_t modifier_of(const Column& column) {
  return std::max(
      {column.type_modifier, column.type->domain_modifier, scalar_of(column).domain_modifier});
}

int scale_of(std::int32_t modifier) {
  constexpr int kUnlimited = 16'383;
  // Eleven bits, with a sign.
  return modifier < 0 ? kUnlimited : (((modifier - kHeaderSize) & 0x7FF) ^ 1024) - 1024;
}

int second_digits(std::int32_t modifier) {
  return modifier < 0 ? 6 : std::min(modifier & 0xFFFF, 6);
}

// Grows with how fine an interval's last field is. Below the second, it is the digits.
int interval_resolution(std::int32_t modifier) {
  // The bits of SECOND, MINUTE, HOUR, DAY and MONTH in the modifier's upper half. YEAR is left.
  constexpr std::array kFinestFirst{28, 27, 26, 19, 17};
  const auto coarseness =
      std::ranges::find_if(kFinestFirst,
                           [modifier](int bit) { return (modifier >> bit & 1) != 0; }) -
      kFinestFirst.begin();
  return coarseness == 0 ? second_digits(modifier) : -static_cast<int>(coarseness);
}

bool is_shorter(const Column& column, const Target::Field& field) {
  const bool has_length =
      is_one_of(scalar_of(column).standard_name, {"varchar", "bpchar"}) && modifier_of(column) >= 0;
  return field.modifier >= 0 && (!has_length || modifier_of(column) > field.modifier);
}

Fit rounds_if(bool rounds) { return rounds ? Fit::Rounds : Fit::Keeps; }

Fit fit_of_number(std::string_view from, std::int32_t modifier, const Target::Field& field) {
  const std::string& to = field.scalar;
  if (from == to && to != "numeric") return Fit::Keeps;
  const bool is_whole = is_one_of(from, {"int2", "int4", "int8", "oid"});
  if (!is_whole && !is_one_of(from, {"float4", "float8", "numeric"})) return Fit::Mismatch;
  if (to == "float4") return rounds_if(from != "int2");
  if (to == "float8") return rounds_if(is_one_of(from, {"int8", "numeric"}));
  if (to == "money") return rounds_if(!is_whole);
  if (to == "numeric")
    return rounds_if(scale_of(field.modifier) < (is_whole ? 0 : scale_of(modifier)));
  // An integer refuses a fraction.
  return Fit::Keeps;
}

Fit fit_of_time(std::string_view from, std::int32_t modifier, const Target::Field& field) {
  const std::string& to = field.scalar;
  const bool is_instant = is_one_of(from, {"timestamp", "timestamptz"});
  const bool has_fewer_digits = second_digits(field.modifier) < second_digits(modifier);
  if (to == "interval") {
    if (!is_one_of(from, {"interval", "time"})) return Fit::Mismatch;
    return rounds_if(interval_resolution(field.modifier) <
                     (from == to ? interval_resolution(modifier) : second_digits(modifier)));
  }
  if (to == "time" || to == "timetz") {
    if (from == to || from == "time") return rounds_if(has_fewer_digits);
    return is_instant || from == "timetz" ? Fit::Rounds : Fit::Mismatch;
  }
  if (from == "date") return Fit::Keeps;
  return is_instant ? rounds_if(to == "date" || has_fewer_digits) : Fit::Mismatch;
}

Fit fit_of_text(const Column& column, const Target::Field& field) {
  const Type& type = scalar_of(column);
  const std::string& from = type.standard_name;
  const std::string& to = field.scalar;
  if (to == "char") return rounds_if(from != to || field.is_array != bool{column.type->element});
  if (to == "name") {
    // The type `name` holds 63 bytes, and a character may take four.
    const bool is_short =
        type.labels || is_one_of(from, {"name", "char", "bool", "int2", "int4", "int8", "uuid"}) ||
        (is_one_of(from, {"varchar", "bpchar"}) && modifier_of(column) >= 0 &&
         modifier_of(column) - kHeaderSize <= 15);
    return rounds_if(!is_short || field.is_array != bool{column.type->element});
  }
  // An array's elements are not judged one at a time.
  return rounds_if(field.is_array && to != "text" && from != "bpchar" &&
                   type.kind == TypeKind::Text && (to == "bpchar" || is_shorter(column, field)));
}

bool keeps_or_refuses(const Type& type, std::string_view to) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 14> kFromAndTo{
      {{"json", "jsonb"},
       {"text", "uuid"},
       {"varchar", "uuid"},
       {"bpchar", "uuid"},
       {"int2", "bool"},
       {"int4", "bool"},
       {"cidr", "inet"},
       {"inet", "cidr"},
       {"bit", "varbit"},
       {"varbit", "bit"},
       {"int4range", "int8range"},
       {"int8range", "int4range"},
       {"tsrange", "tstzrange"},
       {"tstzrange", "tsrange"}}};
  // json and xml store the text as it comes.
  return type.standard_name == to || is_one_of(to, {"json", "xml"}) ||
         std::ranges::count(kFromAndTo, std::pair{std::string_view{type.standard_name}, to}) > 0;
}

}  // namespace

Fit fit_of(const Column& column, const Target::Field& field) {
  const Type& type = scalar_of(column);
  const std::string& to = field.scalar;
  const bool is_text = field.is_built_in
                           ? is_one_of(to, {"text", "varchar", "bpchar", "name", "char"})
                           : to == "citext";
  if (field.is_array != bool{column.type->element} && (field.is_array || !is_text))
    return Fit::Mismatch;
  if (is_text) return field.is_built_in ? fit_of_text(column, field) : Fit::Keeps;
  if (!field.is_built_in) {
    // Another type's text may be read loosely by an extension's, as a vector's is by a halfvec.
    const bool is_users_own = type.standard_name.empty();
    return !field.enum_type.empty() || is_users_own || type.standard_name == to ? Fit::Keeps
                                                                                : Fit::Mismatch;
  }
  if (is_one_of(to, {"int2", "int4", "int8", "float4", "float8", "numeric", "money"}))
    return fit_of_number(type.standard_name, modifier_of(column), field);
  if (is_one_of(to, {"date", "time", "timetz", "timestamp", "timestamptz", "interval"}))
    return fit_of_time(type.kind == TypeKind::Time ? "time" : type.standard_name,
                       modifier_of(column), field);
  return keeps_or_refuses(type, to) ? Fit::Keeps : Fit::Mismatch;
}

bool is_same_type(const Column& column, const Target::Field& field) {
  const auto family = [](std::string_view name) {
    return is_one_of(name, {"varchar", "bpchar"}) ? "text" : name;
  };
  return family(scalar_of(column).standard_name) == family(field.scalar);
}

bool is_exactly(const Column& column, const Target::Field& field) {
  return scalar_of(column).standard_name == field.scalar && modifier_of(column) == field.modifier;
}

bool may_cut_a_value(const Column& column, const Target::Field& field) {
  const std::string& from = scalar_of(column).standard_name;
  // Another source's text may hold a NUL.
  if (!column.type->source_name.empty() && column.type->kind == TypeKind::Text) return true;
  if (!field.is_built_in || field.is_array) return false;
  if (field.scalar == "jsonb") return from == "json" || column.type->source_name == kBson;
  // A char(n)'s own trailing spaces mean nothing.
  if (from == "bpchar") return false;
  return field.scalar == "bpchar" || (field.scalar == "varchar" && is_shorter(column, field));
}

std::string how_it_is_cut(std::string_view value, const Target::Field& field) {
  if (value.find('\0') != std::string_view::npos) return std::string{kHoldsNul};
  if (field.scalar == "jsonb") return std::string{repeats_a_key(value) ? kRepeatsKey : ""};
  if (!is_one_of(field.scalar, {"varchar", "bpchar"})) return {};
  const auto characters =
      std::ranges::count_if(value, [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
  if (field.modifier >= 0 && characters > field.modifier - kHeaderSize)
    return "value too long for type " + field.exact_type;
  if (field.scalar == "bpchar" && value.ends_with(' '))
    return field.exact_type + " would drop the value's trailing spaces";
  return {};
}

std::string retype_statement(postgres::Connection& sql, const Target& target,
                             const Column& column) {
  return fmt::format("ALTER TABLE {0} ALTER {1} TYPE {2} USING {1}::text::{2};", target.name.sql(),
                     quote_identifier(column.name), source_type_here(sql, column));
}

std::string add_labels_statement(postgres::Connection& sql, const Target::Field& field,
                                 std::string_view value) {
  const postgres::Result statements = sql.query(
      fmt::format(
          "SELECT string_agg(DISTINCT format('ALTER TYPE %s ADD VALUE %L;', $2::text, label), ' ')"
          "  FROM unnest({}) AS label WHERE label NOT IN"
          "       (SELECT enumlabel::text FROM pg_enum WHERE enumtypid = $2::text::regtype)",
          field.is_array ? "$1::text[]" : "ARRAY[$1::text]"),
      {std::string{value}, field.enum_type});
  return statements.front().text(0);
}

}  // namespace tidemark::replica
