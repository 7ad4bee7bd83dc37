// What a sink's expressions read of a table, as far as their text shows.
#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <vector>

#include "config/shape_plan.h"

namespace tidemark {

// The plan's filters, and then the values of its computed columns.
std::vector<const Expression*> expressions_of(const ShapePlan& plan);

// The source's columns outside its key that the expression may read in a new row.
std::set<std::size_t> inputs_beyond_key(const Expression& expression, const ShapePlan& plan);

// A hash of the expressions and of how their inputs are hidden. While it stays the same, so do the
// rows that they fail on. Empty if there are no expressions.
std::string digest_of_expressions(const ShapePlan& plan);

}  // namespace tidemark
