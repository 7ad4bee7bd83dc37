#pragma once

#include <memory>
#include <string>

#include "sinks/search/index_fields.h"
#include "sinks/table_copy.h"

namespace tidemark::search {

// A scan gives only the documents that the claimant may remove, and warns of flawed mappings.
std::unique_ptr<TableCopy> read_index(std::unique_ptr<Cluster> cluster, std::string index,
                                      Claimant claimant, Mappings mappings,
                                      std::shared_ptr<const Table> shape);

}  // namespace tidemark::search
