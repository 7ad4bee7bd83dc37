#pragma once

#include <string>
#include <vector>

#include "cli/init/inventory.h"
#include "cli/init/secret_url.h"
#include "config/config.h"
#include "core/settings.h"

namespace tidemark::init {

// The section for one sink of the command line, with its rules. Throws StopError if the sink can
// take none of the tables.
std::string sink_section(const Setting& sink, const SecretUrl& url, const Config& config,
                         std::vector<FoundTable> tables);

}  // namespace tidemark::init
