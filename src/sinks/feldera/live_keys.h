#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "sinks/feldera/api.h"

namespace tidemark::feldera {

// How many rows a query sees in the table.
std::uint64_t count_rows(Api& api, const InputTable& table);

// Gives, for each row that a query sees, the event that deletes it and a comma.
// Returns only if the list agrees with a count of the rows.
void list_deletes(Api& api, const InputTable& table,
                  const std::function<void(std::string_view)>& on_delete);

// Events of the same form, with those fields of each row. Rows may be changing, so it counts
// nothing.
void list_rows(Api& api, const InputTable& table, const std::vector<const Field*>& fields,
               const std::function<void(std::string_view)>& on_row);

}  // namespace tidemark::feldera
