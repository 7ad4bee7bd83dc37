#pragma once

#include "core/digest.h"
#include "core/schema.h"
#include "core/text.h"

namespace tidemark {

// A digest of all that a schema event says.
inline std::string shape_digest(const Table& table) {
  std::string text;
  for (const Column& column : table.columns)
    text += quote_identifier(column.name) + type_text(column);
  for (const std::size_t column : table.key) text += ' ' + std::to_string(column);
  return hex(sha256(text).substr(0, 8));
}

}  // namespace tidemark
