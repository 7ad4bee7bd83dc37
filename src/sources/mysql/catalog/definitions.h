#pragma once

#include "core/definitions.h"
#include "sources/mysql/catalog/catalog.h"

namespace tidemark::mysql {

// Nothing if it has no default, or one that cannot be said so.
std::optional<std::string> default_in_postgres(const CatalogColumn& column);

// The databases of these tables, as far as PostgreSQL's SQL can say them. The rest has no SQL.
Definitions translate_definitions(Connection& sql,
                                  const std::map<TableName, CatalogTable>& followed);

}  // namespace tidemark::mysql
