#pragma once

#include <string_view>

namespace tidemark::feldera {

// Whether Feldera's compiler may refuse a table of that name, in any case and even quoted.
bool is_reserved_table_name(std::string_view name);

}  // namespace tidemark::feldera
