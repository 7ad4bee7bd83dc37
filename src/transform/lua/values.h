#pragma once

#include <lua.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "core/event.h"

// A column's values inside Lua. A null is nil. Decimals and JSON's objects and arrays are userdata
// that hold the server's text, so that they pass through as they are.
namespace tidemark::lua {

// Adds their metatables, and pushes the table of functions that the prelude builds on. `spend` is
// called with the bytes that a step is about to scan.
void open_values(lua_State* lua, lua_CFunction spend);
// Pushes the operand of `|` that makes a value comparable with `==`. See read_expression().
void push_equalizer(lua_State* lua);

// May raise a Lua error.
void push_value(lua_State* lua, std::string_view text, const Type& type);

std::string_view string_at(lua_State* lua, int index);
// These give nothing for any other kind of value.
std::optional<std::string_view> decimal_at(lua_State* lua, int index);
std::optional<std::string_view> json_at(lua_State* lua, int index);
// An integer, a float or a decimal, as a decimal.
std::optional<std::string> number_at(lua_State* lua, int index);
// The name of the value's kind, for error messages.
const char* kind_at(lua_State* lua, int index);

}  // namespace tidemark::lua
