#pragma once

#include <string>
#include <string_view>

#include "core/settings.h"

namespace tidemark {

// Parses a config file and expands variables in its strings. Throws UsageError.
Setting parse_toml(std::string_view content, const std::string& file_name);

}  // namespace tidemark
