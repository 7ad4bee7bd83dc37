#pragma once

#include <optional>
#include <string_view>

namespace tidemark::api {

// index.html, page.css or page.js, which the build makes from `page/` and puts into the binary.
std::optional<std::string_view> page_file(std::string_view name);

}  // namespace tidemark::api
