#pragma once

#include <memory>

#include "config/expression.h"

namespace tidemark::lua {

// Throws UsageError for a mistake that the text alone shows.
//
// Lua's `==` asks no metatable about values of two kinds, so a decimal would never equal a number.
// The code therefore has `a | E == E | b` for `a == b`, where E gives each side a plain equivalent.
// `|` is the loosest operator that binds more tightly than `==`, so this takes no parsing.
std::shared_ptr<const Expression> read_expression(const Setting& setting);

}  // namespace tidemark::lua
