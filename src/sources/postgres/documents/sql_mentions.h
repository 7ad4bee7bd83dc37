// What a piece of SQL or PL/pgSQL names. The server does not parse a function's body until it runs,
// and so cannot be asked.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/names.h"

namespace tidemark::postgres {

// A name that was written without a schema has an empty one.
struct SqlMentions {
  // Tables and views.
  std::set<TableName> relations;
  std::set<TableName> calls;
  // The b of each a.b, which may call a function on a row.
  std::set<std::string> fields;
  // The text has an EXECUTE, so its string literals have been read as SQL too.
  bool is_dynamic = false;
};

// Takes any text, valid or not.
SqlMentions mentions_in(std::string_view sql);

// The names in a value of search_path.
std::vector<std::string> schemas_in(std::string_view search_path);

}  // namespace tidemark::postgres
