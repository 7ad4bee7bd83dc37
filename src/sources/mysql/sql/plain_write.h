#pragma once

#include <functional>

#include "sources/mysql/sql/effects.h"
#include "sources/mysql/sql/token_reader.h"

namespace tidemark::mysql {

using TakeTable = std::function<std::optional<TableName>(TokenReader&)>;

// Analyses a write in statement format. The result has a target only if the statement writes one
// table, joins none, and calls only functions that are known to be built in.
UnknownWrite read_write(TokenReader in, const TakeTable& take_table);

}  // namespace tidemark::mysql
