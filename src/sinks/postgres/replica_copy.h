#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "postgres/endpoint.h"
#include "sinks/table_copy.h"

namespace tidemark::replica {

std::unique_ptr<TableCopy> read_replica(const postgres::Endpoint& endpoint, const TableName& name,
                                        std::shared_ptr<const Table> shape,
                                        const std::stop_token& stop);

}  // namespace tidemark::replica
