#pragma once

#include <functional>

#include "engine/plan/start_plan.h"
#include "sources/postgres/catalog/source_schema.h"

namespace tidemark {

// What the plan needs to know of the tables, and how they have drifted from the facts' state.
void add_table_facts(postgres::Connection& sql, const SourceSchema& schema, StartFacts& facts);

// Says whether a new session would find the tables otherwise than they were when it was made.
using TableChangeCheck = std::function<bool(postgres::Connection&)>;
TableChangeCheck notice_changes(postgres::Connection& sql, const Config& config,
                                const SourceSchema& schema);

}  // namespace tidemark
