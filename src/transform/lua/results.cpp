#include "transform/lua/results.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "core/numbers.h"
#include "core/text.h"
#include "core/units.h"
#include "format/json_text.h"
#include "format/temporal.h"
#include "transform/lua/decimal.h"
#include "transform/lua/values.h"

namespace tidemark::lua {
namespace {

constexpr int kDeepestTable = 32;
// Tables can share their parts, so their JSON can be far larger than they are.
constexpr std::size_t kLongestJson = 64 * kMiB;

[[noreturn]] void refuse_kind(lua_State* lua) {
  throw UnfitResult{fmt::format("a {} value", kind_at(lua, -1))};
}

std::string_view checked_text(lua_State* lua, int index) {
  const std::string_view text = string_at(lua, index);
  if (is_ascii_without_nul(text)) return text;
  if (text.find('\0') != std::string_view::npos || as_utf8(text) != text)
    throw UnfitResult{"a string with a NUL or a part of a character (sub counts bytes)"};
  return text;
}

void write_json_result(lua_State* lua, int depth, std::string& out);

// Members are in the order of their names, since Lua's own differs from run to run.
void write_table(lua_State* lua, int depth, std::string& out) {
  if (depth > kDeepestTable || lua_checkstack(lua, 4) == 0)
    throw UnfitResult{"tables nested too deeply"};
  std::set<std::string_view> names;
  lua_Unsigned items = 0;
  for (lua_pushnil(lua); lua_next(lua, -2) != 0; lua_pop(lua, 1)) {
    if (lua_type(lua, -2) == LUA_TSTRING) {
      names.insert(checked_text(lua, -2));
    } else {
      ++items;
    }
  }
  if (items > 0 && !names.empty()) throw UnfitResult{"a table with both names and items"};
  out += items > 0 ? '[' : '{';
  for (lua_Unsigned i = 1; i <= items; ++i) {
    if (i > 1) out += ',';
    if (lua_rawgeti(lua, -1, static_cast<lua_Integer>(i)) == LUA_TNIL)
      throw UnfitResult{"a list with a hole"};
    write_json_result(lua, depth + 1, out);
  }
  for (const std::string_view name : names) {
    out += (name.data() == names.begin()->data() ? "" : ",") + json_string(name) + ':';
    lua_pushlstring(lua, name.data(), name.size());
    lua_rawget(lua, -2);
    write_json_result(lua, depth + 1, out);
  }
  out += items > 0 ? ']' : '}';
}

// Pops the value.
void write_json_result(lua_State* lua, int depth, std::string& out) {
  if (out.size() > kLongestJson) throw UnfitResult{"too much JSON"};
  if (const auto json = json_at(lua, -1)) {
    out += *json;
  } else if (const auto number = number_at(lua, -1)) {
    if (!is_digit(number->back())) throw UnfitResult{"a number that is not finite"};
    out += *number;
  } else if (lua_isboolean(lua, -1)) {
    out += lua_toboolean(lua, -1) != 0 ? "true" : "false";
  } else if (lua_type(lua, -1) == LUA_TSTRING) {
    out += json_string(checked_text(lua, -1));
  } else if (lua_istable(lua, -1)) {
    write_table(lua, depth, out);
  } else {
    refuse_kind(lua);
  }
  lua_pop(lua, 1);
}

// PostgreSQL takes to an exponent one digit sooner than fmt does.
std::string float_text(double number) {
  if (!std::isfinite(number)) return decimal_of(number);
  if (std::abs(number) < 1e15 || std::abs(number) >= 1e16) return fmt::format("{}", number);
  std::string digits = decimal_of(number);
  std::erase(digits, '.');
  return std::string{plain_decimal(digits.insert(number < 0 ? 2 : 1, 1, '.'))} + "e+15";
}

std::string number_result(lua_State* lua, const Type& type) {
  const std::optional<std::string> number = number_at(lua, -1);
  if (!number) refuse_kind(lua);
  if (type.kind == TypeKind::Numeric) return *number;
  if (type.kind == TypeKind::Float) return float_text(std::strtod(number->c_str(), nullptr));
  const auto whole = parse_integer<std::int64_t>(plain_decimal(*number));
  if (!whole || (type.standard_name == "int4" && !std::in_range<std::int32_t>(*whole)))
    throw UnfitResult{"a number with a fraction or out of range"};
  return std::to_string(*whole);
}

bool is_time_of(std::string_view text, TypeKind kind) {
  if (text == "infinity" || text == "-infinity") return true;
  if (!has_shape(text.substr(0, 10), "0000-00-00") || !is_real_day(text)) return false;
  text.remove_prefix(10);
  if (kind == TypeKind::Date) return text.empty();
  if (kind == TypeKind::UtcTimestamp && !text.ends_with("+00")) return false;
  if (kind == TypeKind::UtcTimestamp) text.remove_suffix(3);
  const bool has_seconds = text.size() == 9 || (text.size() > 10 && !text.ends_with('0'));
  return has_seconds &&
         has_shape(text, std::string_view{" 00:00:00.000000"}.substr(0, text.size())) &&
         text.substr(1, 2) < "24" && text[4] < '6' && text[7] < '6';
}

std::string_view string_result(lua_State* lua, const Type& type) {
  const std::string_view text = checked_text(lua, -1);
  if (type.standard_name == "uuid" && !has_shape(text, "ffffffff-ffff-ffff-ffff-ffffffffffff"))
    throw UnfitResult{"a string that is no UUID in lower case"};
  if (has_day(type.kind) && !is_time_of(text, type.kind)) {
    throw UnfitResult{fmt::format("a string that is not in the form 2026-01-31{}{}",
                                  type.kind == TypeKind::Date ? "" : " 09:30:00.5",
                                  type.kind == TypeKind::UtcTimestamp ? "+00" : "")};
  }
  return text;
}

}  // namespace

bool is_ascii_without_nul(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return static_cast<signed char>(c) > 0; });
}

Value result_as(lua_State* lua, const Type& type, Arena& arena) {
  if (lua_isnil(lua, -1)) return Value{Value::Kind::Null};
  if (type.kind == TypeKind::Json) {
    std::string json;
    write_json_result(lua, 0, json);
    return Value{arena.copy(json)};
  }
  if (type.kind == TypeKind::Bool) {
    if (!lua_isboolean(lua, -1)) refuse_kind(lua);
    return Value{lua_toboolean(lua, -1) != 0 ? "t" : "f"};
  }
  if (type.kind != TypeKind::Text && !has_day(type.kind))
    return Value{arena.copy(number_result(lua, type))};
  if (lua_type(lua, -1) == LUA_TSTRING) return Value{arena.copy(string_result(lua, type))};
  if (type.standard_name == "text") {
    if (lua_isboolean(lua, -1)) return Value{lua_toboolean(lua, -1) != 0 ? "true" : "false"};
    if (const auto json = json_at(lua, -1)) return Value{arena.copy(*json)};
    if (const auto number = number_at(lua, -1)) return Value{arena.copy(*number)};
  }
  refuse_kind(lua);
}

}  // namespace tidemark::lua
