#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/names.h"

// Spells names and prose for a config file, so that whatever they hold stays text.
namespace tidemark::init {

// A quoted key, or a string whose ${VARIABLES} are meant as such.
std::string quoted_text(std::string_view text);
// Keeps the config's reader from seeing a variable in `text`.
std::string without_variables(std::string_view text);
// A string that is read back as exactly `text`.
std::string string_value(std::string_view text);
std::string list_value(const std::vector<std::string>& items);
// One whole line of comment.
std::string comment(std::string_view text);
// As a user would list it: without the default schema.
std::string listed_name(const TableName& name, const Naming& naming);

}  // namespace tidemark::init
