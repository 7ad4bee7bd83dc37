#pragma once

#include <functional>

#include "sources/postgres/catalog/source_schema.h"

namespace tidemark::postgres {

// Whether the tables are no longer as the schema has them, or a new one matches the config.
using TableChangeCheck = std::function<bool(Connection&)>;

// `sql` must still be in the snapshot that the schema was read in. The check refers to the config.
TableChangeCheck notice_changes(Connection& sql, const Config& config, const SourceSchema& schema);

}  // namespace tidemark::postgres
