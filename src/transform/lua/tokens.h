#pragma once

#include <string_view>
#include <vector>

namespace tidemark::lua {

// The text must be valid Lua. Comments and white space are left out.
std::vector<std::string_view> tokens_of(std::string_view text);

bool is_name(std::string_view token);
bool is_quoted(std::string_view token);
bool is_numeral(std::string_view text);
// The size of the [==[ long string ]==] that starts the text. Zero if none does.
std::size_t long_bracket_size(std::string_view text);

}  // namespace tidemark::lua
