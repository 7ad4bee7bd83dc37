#pragma once

#include <string>

#include "core/text_template.h"
#include "sinks/sink.h"

namespace tidemark::search {

// From the sink's `index`, in lower case. Throws UsageError if the server would refuse it.
std::string index_name(const TextTemplate& form, const SinkTable& table,
                       const std::string& database);

}  // namespace tidemark::search
