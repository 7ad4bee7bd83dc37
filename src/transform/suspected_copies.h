// What a sink loses of the tables that are taken for copies: see config/inherited_rules.h. That is
// a guess, so it is reported, and it never stops the sink's other tables.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/config.h"
#include "sources/source.h"

namespace tidemark {

// Why the sink cannot be sent the table, if that is because its key is hidden by inheritance.
std::optional<std::string> inherited_obstacle(const SinkConfig& sink, const Table& table);

// One for each table that a sink goes without, or of which it gets less, by inheritance.
std::vector<TableProblem> inheritance_problems(const std::vector<SinkConfig>& sinks,
                                               const Survey& survey);

// Whether the problem is only that a table is sent with columns hidden by inheritance.
bool is_inheritance_warning(const TableProblem& problem);

}  // namespace tidemark
