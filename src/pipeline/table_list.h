#pragma once

#include <optional>
#include <vector>

#include "pipeline/config.h"
#include "postgres/publication.h"

namespace tidemark {

// The pipeline's tables, in name order. `publication` is the one that the config names.
std::vector<Oid> find_tables(const Config& config, const postgres::Catalog& catalog,
                             const std::optional<postgres::Publication>& publication);

// Whether a published table of that name would be among them.
bool asks_for(const Config& config, const TableName& name);

}  // namespace tidemark
