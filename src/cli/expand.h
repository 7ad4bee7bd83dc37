#pragma once

#include <string>
#include <string_view>

#include "core/settings.h"

namespace tidemark {

// Replaces each ${VAR} in `text` with that environment variable; $${ stands for a literal ${.
// Where the text is a connection string, a value is escaped for the place it lands in, so that a
// password may hold any character. Errors are blamed on `setting`.
std::string expand_variables(std::string_view text, bool is_connection_string,
                             const Setting& setting);

}  // namespace tidemark
