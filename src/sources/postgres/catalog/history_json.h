#pragma once

#include "os/stored_json.h"
#include "sources/postgres/catalog/column_history.h"

namespace tidemark {

// The fields of columns.json. Decoding throws what stored::parse catches.
stored::Json encode_history(const postgres::ColumnHistory& history);
postgres::ColumnHistory decode_history(const stored::Json& document);

}  // namespace tidemark
