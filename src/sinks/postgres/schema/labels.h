#pragma once

#include "sinks/postgres/target.h"

namespace tidemark::replica {

// Gives an enum of the destination the labels that it lacks, in their places. With `renames`, a
// label that the source lacks is taken to be the one that stands in its place there. Within a
// transaction, which must be committed before they are used. An enum that this role may not alter
// is left.
void follow_labels(postgres::Connection& sql, const std::string& type,
                   const std::vector<std::string>& labels, bool renames);

}  // namespace tidemark::replica
