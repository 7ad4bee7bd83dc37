#pragma once

#include <lua.hpp>
#include <stdexcept>
#include <string_view>

#include "core/arena.h"
#include "core/event.h"

namespace tidemark::lua {

// An expression's result does not fit its type. The message describes the value and never quotes
// it.
class UnfitResult : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Such a string is a valid text result, with no further check.
bool is_ascii_without_nul(std::string_view text);

// The value on top of the stack, as the server would print it in that type. Nothing is rounded or
// cut to make it fit.
Value result_as(lua_State* lua, const Type& type, Arena& arena);

}  // namespace tidemark::lua
