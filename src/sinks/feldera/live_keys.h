#pragma once

#include <string>
#include <string_view>

#include "os/record_file.h"
#include "sinks/feldera/api.h"

namespace tidemark::feldera {

// How many rows a query sees in the table.
std::uint64_t count_rows(Api& api, const InputTable& table);

// Appends to `deletes`, for each row that a query sees, the event that deletes it and a comma.
// Returns only if the list agrees with a count of the rows.
void list_deletes(Api& api, const InputTable& table, RecordFile& deletes);

// Queries spell some values differently from ingress. `row` holds the table's identifying fields,
// in order. Throws RetryError if it is not such a row.
std::string delete_event_for(std::string_view row, const InputTable& table);

}  // namespace tidemark::feldera
