#pragma once

#include "sources/mysql/client/bytes.h"
#include "sources/mysql/values/column_type.h"
#include "sources/mysql/values/row_text.h"

namespace tidemark::mysql {

// How a row event holds one column.
struct LoggedColumn {
  std::string name;
  ColumnType type;
  bool nullable = true;
  // The bytes of a value's length, or of an ENUM's or a SET's number.
  unsigned width = 0;
  // MariaDB's COMPRESSED.
  bool is_compressed = false;
  const Charset* charset = nullptr;
};

// Reads one value that is neither null nor JSON. Throws UnreadableEvent.
void read_logged_value(const LoggedColumn& column, Bytes& in, RowText& row);

// MariaDB's form of a compressed value or event: a header, the length, and zlib's bytes.
std::string inflated(std::string_view compressed);

}  // namespace tidemark::mysql
