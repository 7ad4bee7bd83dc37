#pragma once

#include <set>
#include <string>
#include <vector>

#include "config/shape_rule.h"
#include "core/hidings.h"

namespace tidemark {

// The table's columns that the rules leave out, by their own names and by those of any rename.
std::set<std::string> excluded_columns(const std::vector<ShapeRule>& rules, const Table& table);

Hidings hidings_of(const std::vector<ShapeRule>& rules, const Table& table);

}  // namespace tidemark
