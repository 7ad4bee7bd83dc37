#include "format/debezium/column_default.h"

#include <map>

#include "core/text.h"
#include "format/connect/json_writer.h"
#include "format/malformed_value.h"

namespace tidemark::debezium {
namespace {

bool is_computed(std::string_view sql) {
  const std::string lower = ascii_lower(sql.substr(sql.starts_with('(') ? 1 : 0));
  const auto name_end = lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_.");
  if (name_end != std::string::npos) return name_end > 0 && lower[name_end] == '(';
  return lower == "current_timestamp" || lower == "current_time" || lower == "current_date" ||
         lower == "localtime" || lower == "localtimestamp";
}

std::optional<std::string> default_text(const Type& type, std::string_view sql) {
  // The types that have defaults, and what stands in for one that is computed.
  static const std::map<std::string_view, std::string_view> stand_ins{
      {"bit", "00"},
      {"varbit", "0"},
      {"bool", "false"},
      {"bpchar", ""},
      {"varchar", ""},
      {"text", ""},
      {"xml", ""},
      {"numeric", "0.0"},
      {"float4", "0"},
      {"float8", "0"},
      {"int2", "0"},
      {"int4", "0"},
      {"int8", "0"},
      {"json", "{}"},
      {"jsonb", "{}"},
      {"uuid", "00000000-0000-0000-0000-000000000000"},
      {"date", "1970-01-01"},
      {"time", "00:00:00"},
      {"timestamp", "1970-01-01 00:00:00"},
      {"timestamptz", "1970-01-01 00:00:00+00"},
      {"interval", "PT0S"}};

  if (type.is_domain || sql.starts_with("NULL::")) return std::nullopt;
  if (type.labels) {
    const auto end = sql.rfind("'::");
    if (!sql.starts_with('\'') || end == std::string_view::npos) return std::nullopt;
    return std::string{sql.substr(1, end - 1)};
  }
  const auto stand_in = stand_ins.find(type.standard_name);
  if (stand_in == stand_ins.end()) return std::nullopt;
  if (is_computed(sql)) {
    sql = stand_in->second;
  } else if (const auto quote = sql.find('\''); quote != std::string_view::npos) {
    sql = sql.substr(quote + 1, sql.find('\'', quote + 1) - quote - 1);
  }
  if (type.kind == TypeKind::Bool) return sql == "true" ? "t" : "f";
  return std::string{sql};
}

}  // namespace

connect::Constant column_default(const Column& column, const Mapping& mapping) {
  if (!column.default_sql || mapping.schema.kind == connect::Kind::Struct) return {};
  const auto text = default_text(*column.type, *column.default_sql);
  if (!text) return {};
  Buffer out;
  Buffer scratch;
  connect::JsonWriter trial{{out, scratch}};
  try {
    mapping.write(trial, *text);
  } catch (const MalformedValue&) {
    return {};
  } catch (const CannotConvert&) {
    return {};
  }
  return [write = mapping.write, text = *text](connect::Writer& writer) { write(writer, text); };
}

}  // namespace tidemark::debezium
