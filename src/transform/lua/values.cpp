#include "transform/lua/values.h"

#include <array>
#include <charconv>

#include "core/numbers.h"
#include "core/text.h"
#include "format/bson_values.h"
#include "format/json_members.h"
#include "transform/lua/decimal.h"
#include "transform/lua/overflow.h"

namespace tidemark::lua {
namespace {

// Each names a metatable, and its address is that metatable's key in the registry.
constexpr std::string_view kDecimal = "decimal";
constexpr std::string_view kJson = "JSON";
// JSON within a MongoDB document, whose wrapped values are read as what they wrap.
constexpr std::string_view kExtendedJson = "document";
// Likewise, for the function that counts scans.
constexpr std::string_view kSpend = "spend";

void push_string(lua_State* lua, std::string_view text) {
  lua_pushlstring(lua, text.data(), text.size());
}

int push_boxed(lua_State* lua, std::string_view text, const std::string_view& kind) {
  text.copy(static_cast<char*>(lua_newuserdatauv(lua, text.size(), 0)), text.size());
  lua_rawgetp(lua, LUA_REGISTRYINDEX, &kind);
  lua_setmetatable(lua, -2);
  return 1;
}

std::optional<std::string_view> boxed_at(lua_State* lua, int index, const std::string_view& kind) {
  if (lua_type(lua, index) != LUA_TUSERDATA || lua_getmetatable(lua, index) == 0)
    return std::nullopt;
  lua_rawgetp(lua, LUA_REGISTRYINDEX, &kind);
  const bool is_of_kind = lua_rawequal(lua, -1, -2) != 0;
  lua_pop(lua, 2);
  if (!is_of_kind) return std::nullopt;
  return std::string_view{static_cast<const char*>(lua_touserdata(lua, index)),
                          lua_rawlen(lua, index)};
}

double float_of(std::string_view text) {
  double number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

int push_decimal(lua_State* lua, const std::optional<std::string>& number) {
  if (!number || number->size() > kMostDecimalDigits)
    return luaL_error(lua, "a decimal is no finite number, is divided by zero, or is too long");
  return push_boxed(lua, *number, kDecimal);
}

// Beyond 64 bits, a whole number is a decimal.
int push_exact(lua_State* lua, std::string_view number) {
  const auto whole = parse_integer<lua_Integer>(number);
  if (!whole) return push_boxed(lua, number, kDecimal);
  lua_pushinteger(lua, *whole);
  return 1;
}

int push_json(lua_State* lua, std::string_view item) {
  if (item.empty() || item == "null") {
    lua_pushnil(lua);
  } else if (item.starts_with('{') || item.starts_with('[')) {
    push_boxed(lua, item, kJson);
  } else if (item.starts_with('"')) {
    push_string(lua, unquoted_json(item));
  } else if (item == "true" || item == "false") {
    lua_pushboolean(lua, item == "true" ? 1 : 0);
  } else if (parse_integer<lua_Integer>(item)) {
    push_exact(lua, item);
  } else {
    push_decimal(lua, parse_decimal(item));
  }
  return 1;
}

int push_bson_scalar(lua_State* lua, const BsonScalar& scalar) {
  const std::string& text = scalar.text;
  switch (scalar.kind) {
    case BsonScalar::Kind::Long: return push_exact(lua, text);
    case BsonScalar::Kind::Decimal:
      return push_decimal(lua, is_digit(text.back()) ? parse_decimal(text) : text);
    case BsonScalar::Kind::Double: lua_pushnumber(lua, float_of(text)); break;
    default: push_string(lua, scalar.as_timestamptz().value_or(text));
  }
  return 1;
}

int push_bson(lua_State* lua, std::string_view item) {
  if (const auto scalar = read_bson_scalar(item)) return push_bson_scalar(lua, *scalar);
  if (item.starts_with('{') || item.starts_with('[')) return push_boxed(lua, item, kExtendedJson);
  const bool is_double =
      !item.empty() && is_digit(item.back()) && item.find('.') != std::string_view::npos;
  if (!is_double) return push_json(lua, item);
  lua_pushnumber(lua, float_of(item));
  return 1;
}

std::string operand_at(lua_State* lua, int index) {
  std::optional<std::string> number = number_at(lua, index);
  if (!number) luaL_error(lua, "attempt to use a %s value as a number", kind_at(lua, index));
  return std::move(number).value_or("");
}

template <Operator op>
int apply(lua_State* lua) {
  if (hand_to_guard(lua)) return 1;
  return push_decimal(lua, calculate(operand_at(lua, 1), op, operand_at(lua, 2)));
}

int negate(lua_State* lua) {
  return push_decimal(lua, calculate("0", Operator::Subtract, operand_at(lua, 1)));
}

template <bool or_equal>
int is_less(lua_State* lua) {
  std::array<std::string, 2> converted;
  const auto operand = [&](int index) {
    const auto decimal = decimal_at(lua, index);
    if (!decimal) converted.at(index - 1) = operand_at(lua, index);
    return decimal.value_or(converted.at(index - 1));
  };
  const auto order = compare_decimals(operand(1), operand(2));
  lua_pushboolean(lua, std::is_lt(order) || (or_equal && std::is_eq(order)) ? 1 : 0);
  return 1;
}

// Lua's own would round a float, and show where a table is in memory.
int to_string(lua_State* lua) {
  if (const auto number = number_at(lua, 1)) {
    push_string(lua, *number);
  } else if (const auto json = json_at(lua, 1)) {
    push_string(lua, *json);
  } else if (lua_type(lua, 1) <= LUA_TSTRING) {
    luaL_checkany(lua, 1);
    luaL_tolstring(lua, 1, nullptr);
  } else {
    luaL_error(lua, "a %s has no text", kind_at(lua, 1));
  }
  return 1;
}

int concatenate(lua_State* lua) {
  for (const int operand : {1, 2}) {
    if (lua_type(lua, operand) < LUA_TNUMBER)
      return luaL_error(lua, "attempt to concatenate a %s value", kind_at(lua, operand));
    lua_pushcfunction(lua, to_string);
    lua_pushvalue(lua, operand);
    lua_call(lua, 1, 1);
  }
  lua_concat(lua, 2);
  return 1;
}

int to_decimal(lua_State* lua) {
  if (lua_isnil(lua, 1)) return 1;
  return push_decimal(
      lua, lua_type(lua, 1) == LUA_TSTRING ? parse_decimal(string_at(lua, 1)) : operand_at(lua, 1));
}

int to_rounded(lua_State* lua) {
  const lua_Integer places = luaL_optinteger(lua, 2, 0);
  if (places < 0)
    return luaL_error(lua, "round takes no negative places; write round(x / 10) * 10 for -1");
  return push_decimal(lua, round_decimal(operand_at(lua, 1), static_cast<std::size_t>(places)));
}

// Splitting JSON takes several times as long as a search does.
void spend_on_json(lua_State* lua, std::string_view text) {
  lua_rawgetp(lua, LUA_REGISTRYINDEX, &kSpend);
  lua_pushinteger(lua, 4 * static_cast<lua_Integer>(text.size()));
  lua_call(lua, 1, 0);
}

int to_json(lua_State* lua) {
  if (lua_isnil(lua, 1) || json_at(lua, 1)) return 1;
  luaL_checktype(lua, 1, LUA_TSTRING);
  spend_on_json(lua, string_at(lua, 1));
  if (!is_json(string_at(lua, 1))) return luaL_error(lua, "a string is not JSON");
  return push_json(lua, trim(string_at(lua, 1)));
}

// Of members that share a name the last counts, as in jsonb.
int index_json(lua_State* lua) {
  const std::string_view container = json_at(lua, 1).value_or("[]");
  spend_on_json(lua, container);
  const std::vector<std::string_view> parts = split_json(container);
  const auto push = boxed_at(lua, 1, kExtendedJson) ? push_bson : push_json;
  if (container.starts_with('[')) {
    const std::size_t place = lua_isinteger(lua, 2) != 0 ? lua_tointeger(lua, 2) : 0;
    return push(lua, place - 1 < parts.size() ? parts[place - 1] : "");
  }
  for (std::size_t i = parts.size(); i >= 2 && lua_type(lua, 2) == LUA_TSTRING; i -= 2) {
    if (unquoted_json(parts[i - 2]) == string_at(lua, 2)) return push(lua, parts[i - 1]);
  }
  return push_json(lua, "");
}

int length_of_json(lua_State* lua) {
  const std::string_view container = json_at(lua, 1).value_or("[]");
  spend_on_json(lua, container);
  const std::size_t count = split_json(container).size() / (container.starts_with('{') ? 2 : 1);
  lua_pushinteger(lua, static_cast<lua_Integer>(count));
  return 1;
}

// Gives the other operand as a value that is equal, by Lua's own rule, to just what it should be.
int equalize(lua_State* lua) {
  const int operand = lua_rawequal(lua, 1, lua_upvalueindex(1)) != 0 ? 2 : 1;
  if (const auto json = json_at(lua, operand)) {
    push_string(lua, *json);
  } else if (const auto decimal = decimal_at(lua, operand)) {
    const std::string_view plain = plain_decimal(*decimal);
    if (parse_integer<lua_Integer>(plain)) return push_exact(lua, plain);
    if (const double near = float_of(plain); plain != "NaN" && decimal_of(near) == plain) {
      lua_pushnumber(lua, near);
    } else {
      push_string(lua, '\xFF' + std::string{plain});
    }
  } else {
    lua_pushvalue(lua, operand);
  }
  return 1;
}

void push_functions(lua_State* lua, std::initializer_list<luaL_Reg> functions) {
  lua_newtable(lua);
  for (const auto& [name, function] : functions) {
    lua_pushcfunction(lua, function);
    lua_setfield(lua, -2, name);
  }
}

// Takes the table that is on top of the stack.
void register_metatable(lua_State* lua, const std::string_view& kind) {
  push_string(lua, kind);
  lua_setfield(lua, -2, "__name");
  lua_rawsetp(lua, LUA_REGISTRYINDEX, &kind);
}

}  // namespace

void open_values(lua_State* lua, lua_CFunction spend) {
  push_functions(lua, {{"__add", apply<Operator::Add>},
                       {"__sub", apply<Operator::Subtract>},
                       {"__mul", apply<Operator::Multiply>},
                       {"__div", apply<Operator::Divide>},
                       {"__idiv", apply<Operator::FloorDivide>},
                       {"__mod", apply<Operator::Modulo>},
                       {"__unm", negate},
                       {"__lt", is_less<false>},
                       {"__le", is_less<true>},
                       {"__concat", concatenate},
                       {"__tostring", to_string}});
  register_metatable(lua, kDecimal);
  for (const std::string_view* const kind : {&kJson, &kExtendedJson}) {
    push_functions(lua, {{"__index", index_json},
                         {"__len", length_of_json},
                         {"__concat", concatenate},
                         {"__tostring", to_string}});
    register_metatable(lua, *kind);
  }
  lua_pushcfunction(lua, spend);
  lua_rawsetp(lua, LUA_REGISTRYINDEX, &kSpend);
  push_functions(lua, {{"tostring", to_string},
                       {"decimal", to_decimal},
                       {"round", to_rounded},
                       {"json", to_json},
                       {"spend", spend}});
}

void push_equalizer(lua_State* lua) {
  lua_newuserdatauv(lua, 0, 0);
  lua_newtable(lua);
  lua_pushvalue(lua, -2);
  lua_pushcclosure(lua, equalize, 1);
  lua_setfield(lua, -2, "__bor");
  lua_setmetatable(lua, -2);
}

void push_value(lua_State* lua, std::string_view text, const Type& type) {
  switch (type.kind) {
    case TypeKind::Bool: lua_pushboolean(lua, text == "t" ? 1 : 0); break;
    case TypeKind::Integer: push_exact(lua, text); break;
    case TypeKind::Float: lua_pushnumber(lua, float_of(text)); break;
    case TypeKind::Numeric: push_boxed(lua, text, kDecimal); break;
    case TypeKind::Json:
      (type.source_name == kBson ? push_bson : push_json)(lua, trim(text));
      break;
    default: push_string(lua, text);
  }
}

std::string_view string_at(lua_State* lua, int index) {
  std::size_t size = 0;
  const char* const text = lua_tolstring(lua, index, &size);
  return {text, size};
}

std::optional<std::string_view> decimal_at(lua_State* lua, int index) {
  return boxed_at(lua, index, kDecimal);
}

std::optional<std::string_view> json_at(lua_State* lua, int index) {
  const auto json = boxed_at(lua, index, kJson);
  return json ? json : boxed_at(lua, index, kExtendedJson);
}

std::optional<std::string> number_at(lua_State* lua, int index) {
  if (lua_isinteger(lua, index) != 0) return std::to_string(lua_tointeger(lua, index));
  if (lua_type(lua, index) == LUA_TNUMBER) return decimal_of(lua_tonumber(lua, index));
  const auto decimal = decimal_at(lua, index);
  return decimal ? std::optional{std::string{*decimal}} : std::nullopt;
}

const char* kind_at(lua_State* lua, int index) {
  if (decimal_at(lua, index)) return "decimal";
  return json_at(lua, index) ? "JSON" : luaL_typename(lua, index);
}

}  // namespace tidemark::lua
