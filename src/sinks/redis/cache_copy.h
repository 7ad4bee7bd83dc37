#pragma once

#include <map>
#include <memory>
#include <string>

#include "format/buffer.h"
#include "sinks/redis/keyspace.h"
#include "sinks/table_copy.h"

namespace tidemark::redis {

// A hash's field for that value: as in JSON, less the quotes of a string. It may point into
// `scratch`.
std::string_view field_text(const Table& table, const Column& column, std::string_view text,
                            Buffer& scratch);

// A hash's fields for a collection's document: its top-level members that are not null.
std::map<std::string, std::string> document_fields(const Table& table, Row row);

struct CacheForm {
  std::shared_ptr<const Table> shape;
  KeyPattern keys;
  bool as_json = false;
  bool expires = false;
  Keyspace keyspace;
};

std::unique_ptr<TableCopy> read_cache(const Address& address, CacheForm form,
                                      const std::stop_token& stop);

}  // namespace tidemark::redis
