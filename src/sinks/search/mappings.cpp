#include "sinks/search/mappings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/text.h"
#include "format/json_text.h"
#include "sinks/keyed/collection_row.h"

namespace tidemark::search {
namespace {

// Lucene refuses a term over 32,766 bytes, and the server counts characters of up to four.
constexpr int kLongestKeyword = 8191;
// Decimal digits that each type always holds exactly.
constexpr int kDigitsOfDouble = 15;
constexpr int kDigitsOfLong = 18;

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// A field takes an array of its type as it takes one value.
const Type& scalar_type(const Column& column) {
  const Type* type = column.type.get();
  while (type->kind == TypeKind::Array) type = type->element.get();
  return *type;
}

struct Digits {
  int precision;
  int scale;
};

// Of a numeric that declares them.
std::optional<Digits> digits_of(const Column& column) {
  if (scalar_type(column).kind != TypeKind::Numeric) return std::nullopt;
  const std::int32_t modifier = std::max(
      {column.type_modifier, column.type->domain_modifier, scalar_type(column).domain_modifier});
  constexpr std::int32_t kHeader = 4;
  if (modifier < kHeader) return std::nullopt;
  const auto packed = static_cast<std::uint32_t>(modifier - kHeader);
  // The scale is signed, in eleven bits.
  return Digits{static_cast<int>(packed >> 16U),
                static_cast<int>((packed & 0x7FFU) ^ 1024U) - 1024};
}

bool fits_long(const std::optional<Digits>& digits) {
  return digits && digits->scale <= 0 && digits->precision - digits->scale <= kDigitsOfLong;
}

// No field holds every numeric, so a subfield keeps the digits that a double may round.
Json numeric_mapping(const std::optional<Digits>& digits) {
  Json mapping = lenient_mapping("double");
  if (digits && digits->precision <= kDigitsOfDouble) return mapping;
  if (fits_long(digits)) return lenient_mapping("long");
  mapping["fields"]["keyword"] = keyword_mapping();
  return mapping;
}

// A date has milliseconds, and a date_nanos only the years 1970 to 2262.
Json date_mapping(bool has_time) {
  Json mapping = lenient_mapping("date");
  // The usual format lacks the years before 0000 and after 9999.
  mapping["format"] =
      "strict_date_optional_time||uuuu-MM-dd||uuuu-MM-dd'T'HH:mm:ss.SSSSSS||"
      "uuuu-MM-dd'T'HH:mm:ss.SSSSSSX||epoch_millis";
  if (has_time) mapping["fields"]["nanos"] = lenient_mapping("date_nanos");
  return mapping;
}

bool is_integer_field(std::string_view type) {
  return is_among(type, {"byte", "short", "integer", "long", "unsigned_long"});
}

bool is_fraction_field(std::string_view type) {
  return is_among(type, {"half_float", "float", "double", "scaled_float"});
}

std::string type_of(const Json& field) { return field.value("type", "object"); }

std::optional<std::string> integer_flaw(const std::string& name, const Json& field) {
  const std::string type = type_of(field);
  if (name == "numeric" && type == "long") return "cannot hold large numbers";
  int bytes = 8;
  if (name == "int2") bytes = 2;
  if (name == "int4") bytes = 4;
  if (type == "half_float" || (type == "float" && bytes > 2) || (type == "double" && bytes > 4))
    return "rounds large numbers";
  if (type == "byte" || (type == "short" && bytes > 2) || (type == "integer" && bytes > 4))
    return "cannot hold large numbers";
  return std::nullopt;
}

std::optional<std::string> fraction_flaw(const Column& column, const Json& field) {
  const std::string type = type_of(field);
  const Type& scalar = scalar_type(column);
  const auto digits = digits_of(column);
  if (type == "keyword") return "compares and sorts numbers as text";
  if (is_integer_field(type) && !fits_long(digits)) return "cuts off fractions";
  if (type == "half_float" || (type == "float" && scalar.standard_name != "float4"))
    return "rounds to 7 digits or fewer";
  if (type != "scaled_float") return std::nullopt;
  if (digits && field.value("scaling_factor", 1.0) >= std::pow(10.0, digits->scale))
    return std::nullopt;
  return "rounds fractions";
}

bool has_narrow_numbers(const Json& field) {
  return is_among(type_of(field), {"long", "float"}) ||
         std::ranges::any_of(member(field, {"properties"}), has_narrow_numbers);
}

}  // namespace

Json keyword_mapping() { return {{"type", "keyword"}, {"ignore_above", kLongestKeyword}}; }
Json text_mapping() { return {{"type", "text"}, {"fields", {{"keyword", keyword_mapping()}}}}; }
Json lenient_mapping(const char* type) { return {{"type", type}, {"ignore_malformed", true}}; }

Json mapping_of(const Column& column) {
  const Type& type = scalar_type(column);
  switch (type.kind) {
    case TypeKind::Json: return {{"type", "object"}, {"enabled", false}};
    case TypeKind::Bool: return {{"type", "boolean"}};
    case TypeKind::Integer:
      return {{"type", type.standard_name == "numeric" ? "unsigned_long" : "long"}};
    case TypeKind::Float: return lenient_mapping("double");
    case TypeKind::Numeric: return numeric_mapping(digits_of(column));
    case TypeKind::Bytea: return {{"type", "binary"}};
    case TypeKind::Date: return date_mapping(false);
    case TypeKind::LocalTimestamp:
    case TypeKind::UtcTimestamp: return date_mapping(true);
    default: break;
  }
  const bool is_prose =
      is_among(type.standard_name, {"text", "varchar", "bpchar", "citext", "xml"});
  return is_prose && !type.labels ? text_mapping() : keyword_mapping();
}

Json own_field_mapping() {
  return {{"dynamic", false}, {"properties", {{"pipeline", {{"type", "keyword"}}}}}};
}

bool holds_json(const Column& column) { return scalar_type(column).kind == TypeKind::Json; }

bool is_object_mapping(const Json& field) { return is_among(type_of(field), {"object", "nested"}); }

const Json* find_field(const Json& properties, std::string_view name) {
  const std::size_t dot = name.find('.');
  // With subobjects turned off, the dots are part of the name.
  auto found = properties.find(name);
  if (found != properties.end()) return &*found;
  if (found = properties.find(name.substr(0, dot)); found == properties.end()) return nullptr;
  if (!is_object_mapping(*found) || member(*found, {"enabled"}) == false) return &*found;
  return find_field(member(*found, {"properties"}), name.substr(dot + 1));
}

std::size_t count_fields(const Json& properties) {
  std::size_t count = properties.size();
  for (const Json& field : properties)
    count += member(field, {"fields"}).size() + count_fields(member(field, {"properties"}));
  return count;
}

bool is_field_name(std::string_view name) {
  const std::vector<std::string_view> steps = split(name, '.');
  return std::ssize(steps) == std::ranges::count(name, '.') + 1 &&
         std::ranges::all_of(steps, [](std::string_view step) {
           return std::ranges::any_of(step, [](unsigned char c) { return c > ' '; });
         });
}

// The metadata fields of either server.
bool is_reserved_name(std::string_view name) {
  return is_among(
      name.substr(0, name.find('.')),
      {kOwnField, "_data_stream_timestamp", "_doc_count", "_feature", "_field_names", "_id",
       "_ignored", "_ignored_source", "_index", "_index_mode", "_inference_fields", "_nested_path",
       "_routing", "_seq_no", "_source", "_tier", "_ts_routing_hash", "_tsid", "_version"});
}

void require_field_names(const Table& table) {
  for (const Column& column : table.columns) {
    if (is_document_or_its_id(table, column)) continue;
    const std::string& name = column.name;
    const auto is_its_parent = [&](const Column& other) {
      return !other.key_only && name.starts_with(other.name + '.');
    };
    const bool is_reserved = is_reserved_name(name);
    const bool clashes =
        name.find('.') != std::string::npos && std::ranges::any_of(table.columns, is_its_parent);
    if (column.key_only || (!is_reserved && !clashes && is_field_name(name))) continue;
    std::string other = name;
    std::ranges::replace_if(other, [](unsigned char c) { return c == '.' || c <= ' '; }, '_');
    if (is_reserved) other = other.substr(1) + '_';
    while (table.find(other)) other += '_';
    throw StopError{
        fmt::format("no document can have a field named like column {} of {}", json_string(name),
                    table.name.text()),
        fmt::format("add a rule to the sink's shape: {{ tables = [{}], rename = {{ {} = {} }} }}",
                    json_string(table.name.text()), json_string(display_identifier(name)),
                    json_string(other))};
  }
}

// A type that the server never guesses, such as geo_point or ip, is taken to be somebody's choice.
std::optional<std::string> flaw_of(const Column& column, const Json& field) {
  const std::string type = type_of(field);
  const Type& scalar = scalar_type(column);
  if (member(field, {"enabled"}) == false) return std::nullopt;
  if (scalar.kind == TypeKind::Json) {
    if (type == "object" && is_guesswork(field) && has_narrow_numbers(field))
      return "was guessed from the first values, and may cut fractions or refuse other JSON";
    return std::nullopt;
  }
  const bool is_number = is_integer_field(type) || is_fraction_field(type);
  const bool is_date = is_among(type, {"date", "date_nanos"});
  const bool is_typed = is_number || is_date || type == "boolean";
  bool suits = !is_typed;
  switch (scalar.kind) {
    case TypeKind::Bool: suits = suits || type == "boolean"; break;
    case TypeKind::Integer:
    case TypeKind::Float:
    case TypeKind::Numeric:
      if (type == "text") return "compares and sorts numbers as text";
      if (type == "boolean" || is_object_mapping(field)) break;
      return scalar.kind == TypeKind::Integer ? integer_flaw(scalar.standard_name, field)
                                              : fraction_flaw(column, field);
    case TypeKind::Date:
    case TypeKind::LocalTimestamp:
    case TypeKind::UtcTimestamp:
      if (type == "text") return "compares dates as words";
      suits = suits || is_date;
      break;
    default: break;
  }
  if (suits && !is_object_mapping(field)) return std::nullopt;
  return "cannot hold all its values";
}

std::string field_kind(const Json& field) {
  std::string kind = type_of(field);
  for (const auto& subfield : member(field, {"fields"}).items()) kind += '+' + subfield.key();
  return kind;
}

bool is_guesswork(const Json& field) {
  static const Json guessed_text{
      {"type", "text"}, {"fields", {{"keyword", {{"type", "keyword"}, {"ignore_above", 256}}}}}};
  if (field.size() != 1) return field == guessed_text;
  if (field.contains("properties")) return std::ranges::all_of(field["properties"], is_guesswork);
  return field.contains("type") &&
         is_among(type_of(field), {"long", "float", "boolean", "date", "object"});
}

}  // namespace tidemark::search
