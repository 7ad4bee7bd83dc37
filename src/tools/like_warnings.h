#pragma once

#include <set>
#include <vector>

#include "core/names.h"
#include "core/problem.h"

namespace tidemark {

// Joins the warnings of one kind about several of `tables`, so that hundreds cannot bury a problem.
// The joined warning names each table, and its fix holds each one's.
std::vector<Problem> group_like_warnings(const std::vector<Problem>& warnings,
                                         const std::set<TableName>& tables);

}  // namespace tidemark
