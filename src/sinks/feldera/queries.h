#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "sinks/feldera/api.h"

namespace tidemark::feldera {

// How many rows a query sees in the table.
std::uint64_t count_rows(Api& api, const InputTable& table);

// Gives, for each row that a query sees, the event that deletes it and a comma.
// Returns only if the list agrees with a count of the rows.
void list_deletes(Api& api, const InputTable& table,
                  const std::function<void(std::string_view)>& on_delete);

// Gives those fields of each row as a JSON object in ingress's spelling, and returns how many rows
// there were. A reply that was cut between rows can look whole, so compare that with a count.
std::uint64_t list_rows(Api& api, const InputTable& table, const std::vector<const Field*>& fields,
                        const std::function<void(std::string_view)>& on_row);

}  // namespace tidemark::feldera
