#pragma once

#include <string>
#include <vector>

#include "cli/init/inventory.h"
#include "config/config.h"

namespace tidemark::init {

// The keys of [source] that choose tables. A glob among the source's patterns stays a glob, so that
// it takes in tables that are made later. Every other table is listed by name.
std::string table_keys(const SourceConfig& source, const std::vector<FoundTable>& tables);

}  // namespace tidemark::init
