#include "transform/lua/overflow.h"

#include <initializer_list>
#include <optional>
#include <string>

#include "transform/lua/values.h"

namespace tidemark::lua {
namespace {

// Lua's arithmetic also takes a string that spells an integer.
std::optional<lua_Integer> integer_operand_at(lua_State* lua, int index) {
  if (lua_isinteger(lua, index) != 0) return lua_tointeger(lua, index);
  if (lua_type(lua, index) != LUA_TSTRING || lua_isnumber(lua, index) == 0) return std::nullopt;
  lua_stringtonumber(lua, lua_tostring(lua, index));
  const auto whole =
      lua_isinteger(lua, -1) != 0 ? std::optional{lua_tointeger(lua, -1)} : std::nullopt;
  lua_pop(lua, 1);
  return whole;
}

bool overflows(lua_Integer a, int op, lua_Integer b) {
  lua_Integer result = 0;
  switch (op) {
    case LUA_OPADD: return __builtin_add_overflow(a, b, &result);
    case LUA_OPSUB: return __builtin_sub_overflow(a, b, &result);
    case LUA_OPMUL: return __builtin_mul_overflow(a, b, &result);
    default: return op == LUA_OPIDIV && a == LUA_MININTEGER && b == -1;
  }
}

bool is_beyond_floats(const std::optional<lua_Integer>& number) {
  constexpr lua_Integer kLargestExactFloat = lua_Integer{1} << 53U;
  return number && (*number > kLargestExactFloat || *number < -kLargestExactFloat);
}

void replace_with_decimal(lua_State* lua, int index, lua_Integer number) {
  push_value(lua, std::to_string(number), Type{.kind = TypeKind::Numeric});
  lua_replace(lua, index);
}

template <int op>
int operate_exactly(lua_State* lua) {
  if (hand_to_guard(lua)) return 1;
  lua_xmove(lua_tothread(lua, 1), lua, 1);
  lua_replace(lua, 1);
  const auto a = integer_operand_at(lua, 1);
  const auto b = integer_operand_at(lua, 2);
  // A division, or a float as the other operand, would make a float of an integer.
  if (op != LUA_OPDIV && a && b ? overflows(*a, op, *b)
                                : is_beyond_floats(a) || is_beyond_floats(b)) {
    if (a) replace_with_decimal(lua, 1, *a);
    if (b) replace_with_decimal(lua, 2, *b);
  }
  lua_arith(lua, op);
  return 1;
}

int negate_exactly(lua_State* lua) {
  if (integer_operand_at(lua, 2) == LUA_MININTEGER) replace_with_decimal(lua, 2, LUA_MININTEGER);
  lua_arith(lua, LUA_OPUNM);
  return 1;
}

}  // namespace

void push_guard(lua_State* lua) {
  lua_newthread(lua);
  lua_newtable(lua);
  for (const auto& [name, function] :
       std::initializer_list<luaL_Reg>{{"__add", operate_exactly<LUA_OPADD>},
                                       {"__sub", operate_exactly<LUA_OPSUB>},
                                       {"__mul", operate_exactly<LUA_OPMUL>},
                                       {"__div", operate_exactly<LUA_OPDIV>},
                                       {"__idiv", operate_exactly<LUA_OPIDIV>},
                                       {"__pow", negate_exactly}}) {
    lua_pushcfunction(lua, function);
    lua_setfield(lua, -2, name);
  }
  lua_setmetatable(lua, -2);
}

void clear_guard(lua_State* lua, int index) { lua_settop(lua_tothread(lua, index), 0); }

bool hand_to_guard(lua_State* lua) {
  lua_State* const guard = lua_tothread(lua, 2);
  if (guard == nullptr) return false;
  if (lua_checkstack(guard, 1) == 0) luaL_error(lua, "it takes too much memory");
  lua_pushvalue(lua, 1);
  lua_xmove(lua, guard, 1);
  return true;
}

}  // namespace tidemark::lua
