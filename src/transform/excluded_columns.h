#pragma once

#include <set>
#include <string>
#include <vector>

#include "config/shape_rule.h"

namespace tidemark {

// The table's columns that the rules leave out, by their own names and by those of any rename.
std::set<std::string> excluded_columns(const std::vector<ShapeRule>& rules, const Table& table);

}  // namespace tidemark
