#pragma once

#include "config/config.h"
#include "sources/source.h"

namespace tidemark::mysql {

// See sources/registry.h.
std::unique_ptr<Source> make_source(std::shared_ptr<const Config> config, std::stop_token stop);
std::optional<std::string> url_problem(const std::string& url);
std::string url_address(const std::string& url);
Naming naming(const std::string& url);
std::optional<bool> position_includes(std::string_view position, std::string_view other);

}  // namespace tidemark::mysql
