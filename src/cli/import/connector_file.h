#pragma once

#include <map>
#include <string>
#include <string_view>

namespace tidemark::importing {

using PropertyMap = std::map<std::string, std::string>;

// Reads Java properties, or JSON as Connect's REST API takes it, with or without the `config`
// wrapper. Throws UsageError.
PropertyMap parse_connector_file(std::string_view content, const std::string& file_name);

}  // namespace tidemark::importing
