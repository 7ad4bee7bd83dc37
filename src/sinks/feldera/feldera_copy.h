#pragma once

#include <memory>

#include "sinks/feldera/api.h"
#include "sinks/feldera/ownership.h"
#include "sinks/sink.h"
#include "sinks/table_copy.h"

namespace tidemark::feldera {

std::unique_ptr<TableCopy> read_input_table(const Endpoint& endpoint, const SinkTable& table,
                                            bool nonfinite_as_null, const Ownership& ownership,
                                            const SinkContext& context);

}  // namespace tidemark::feldera
