#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <vector>

#include "os/record_file.h"
#include "sinks/feldera/api.h"

namespace tidemark::feldera {

// How many rows a query sees in the table.
std::uint64_t count_rows(Api& api, const InputTable& table);

// A reply that was cut between rows can look whole, so these check their lists against a count, and
// throw RetryError. Their files are in `scratch_dir`.

// Gives those fields of each row, as a JSON object in ingress's spelling. The list is known to be
// whole only when this returns. The rows must not be changing.
void for_each_row(Api& api, const InputTable& table, const std::vector<const Field*>& fields,
                  const std::function<void(std::string_view)>& on_row);

// Those fields of each row, as a JSON object in ingress's spelling. Rows may be changing.
RecordFile list_rows(Api& api, const InputTable& table, const std::vector<const Field*>& fields,
                     const std::filesystem::path& scratch_dir);

}  // namespace tidemark::feldera
