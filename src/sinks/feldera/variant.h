#pragma once

#include <optional>
#include <string>
#include <string_view>

// What a VARIANT makes of JSON. Both take text that is known to be JSON.
namespace tidemark::feldera {

// Why Feldera would refuse or alter the value, as in "has a number that…". Never repeats it.
std::optional<std::string_view> variant_problem(std::string_view value);

// The same text for all spellings of one value, in whatever order its members come. The value must
// have no problem.
std::string canonical_variant(std::string_view value);

}  // namespace tidemark::feldera
