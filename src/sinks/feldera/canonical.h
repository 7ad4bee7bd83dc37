#pragma once

#include <string>
#include <string_view>

#include "sinks/feldera/program.h"

namespace tidemark::feldera {

// From JSON in ingress's spelling, which allows one value several, to text that is equal only for
// values that Feldera would hold as equal.
std::string canonical(std::string_view written, const SqlType& type);

// Likewise for the key of a row, which is a JSON object that has at least the key's fields.
std::string canonical_key(std::string_view row, const InputTable& table);

}  // namespace tidemark::feldera
