// MongoDB, by one change stream of a replica set. See docs/reference/mongodb.md.
#pragma once

#include "config/config.h"
#include "sources/source.h"
#include "sources/source_kind.h"

namespace tidemark::mongodb {

inline constexpr SourceKind kKind{.name = "mongodb",
                                  .title = "MongoDB",
                                  .log_name = "oplog",
                                  .example_url = "mongodb://user:password@host:27017/database",
                                  .manual = "docs/reference/mongodb.md",
                                  .own_keys = " start_after "};

std::unique_ptr<Source> make_source(std::shared_ptr<const Config> config, std::stop_token stop);
std::optional<std::string> url_problem(const std::string& url);
std::string url_address(const std::string& url);
Naming naming(const std::string& url);

}  // namespace tidemark::mongodb
