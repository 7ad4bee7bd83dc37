#pragma once

#include <set>
#include <string>
#include <string_view>

// Guesses from names alone, so what it finds is only ever a suggestion.
namespace tidemark::init {

// Whether a column or a field by this name is likely to hold a credential or personal data.
bool looks_sensitive(std::string_view name);

// Adds the path of each such member of a JSON document, as a shape rule spells it below `column`.
void add_sensitive_paths(std::string_view json, const std::string& column,
                         std::set<std::string>& paths);

}  // namespace tidemark::init
