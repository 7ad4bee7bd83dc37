#pragma once

#include "format/debezium/mapping.h"

namespace tidemark::debezium {

// The default that Debezium puts in a column's schema, if any. It reads the SQL loosely, and so
// must we: a key's schema block is hashed to choose its partition.
connect::Constant column_default(const Column& column, const Mapping& mapping);

}  // namespace tidemark::debezium
