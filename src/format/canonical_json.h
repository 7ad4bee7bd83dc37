#pragma once

#include <string>
#include <string_view>

namespace tidemark {

// One text for all the spellings of a value that jsonb does not tell apart: without white space,
// with members in the order of their names, and of those that share a name only the last. Numbers
// keep their digits, so 7 is not 7.0. Text that is not JSON comes back as it is.
std::string canonical_json(std::string_view text);

}  // namespace tidemark
