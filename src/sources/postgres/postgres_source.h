#pragma once

#include "config/config.h"
#include "sources/source.h"

// See sources/registry.h.
namespace tidemark::postgres {

std::unique_ptr<Source> make_source(std::shared_ptr<const Config> config, std::stop_token stop);
std::optional<std::string> url_problem(const std::string& url);
std::string url_address(const std::string& url);

}  // namespace tidemark::postgres
