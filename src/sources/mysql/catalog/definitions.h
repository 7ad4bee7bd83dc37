#pragma once

#include "core/definitions.h"
#include "sources/mysql/catalog/catalog.h"

namespace tidemark::mysql {

// The column's default as PostgreSQL's SQL. Empty if it has none, or it cannot be translated.
std::optional<std::string> default_in_postgres(const CatalogColumn& column);

// Translates these tables' definitions into PostgreSQL's DDL. What cannot be translated is listed
// as such.
Definitions translate_definitions(Connection& sql,
                                  const std::map<TableName, CatalogTable>& followed);

}  // namespace tidemark::mysql
