#pragma once

#include <functional>
#include <optional>
#include <string>

#include "pgwire/connection.h"

namespace tidemark::postgres {

// A condition that picks a row by its key and can use the key's index. `qualifier` goes before each
// column, and `text_of` gives an SQL expression for the text of the key's nth value. Nothing if a
// key column is gone.
std::optional<std::string> key_match(Connection& sql, const Table& table,
                                     std::string_view qualifier,
                                     const std::function<std::string(std::size_t)>& text_of);

}  // namespace tidemark::postgres
