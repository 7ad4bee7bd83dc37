#pragma once

#include <memory>
#include <string>

#include "sinks/search/cluster.h"
#include "sinks/table_copy.h"

namespace tidemark::search {

std::unique_ptr<TableCopy> read_index(std::unique_ptr<Cluster> cluster, std::string index,
                                      std::shared_ptr<const Table> shape);

}  // namespace tidemark::search
