// Lua's integer arithmetic wraps at 64 bits, and asks no metatable about two numbers. An
// expression's code therefore has `a + G + b` for `a + b`, and likewise for `-`, `*`, `/` and `//`.
// The first operation hands `a` to the guard G, and the second works out the result, as a decimal
// if no integer holds it or a float would round an operand. `G ^ a` stands for `-a`. Each binds as
// the original does, so this takes no parsing.
//
// The guard is a Lua thread, which expressions have no other way to make. Its stack holds the left
// operands while the right ones are evaluated.
#pragma once

#include <lua.hpp>

namespace tidemark::lua {

void push_guard(lua_State* lua);
// Drops the operands that a failed run has left with the guard at `index`.
void clear_guard(lua_State* lua, int index);

// For an arithmetic metamethod. If its second operand is the guard, gives that the first, leaves
// the guard as the result, and returns true.
bool hand_to_guard(lua_State* lua);

}  // namespace tidemark::lua
