#pragma once

#include "config/config.h"
#include "sources/source.h"
#include "sources/source_kind.h"

namespace tidemark::mysql {

inline constexpr SourceKind kKind{.name = "mysql",
                                  .title = "MySQL",
                                  .log_name = "binlog",
                                  .example_url = "mysql://user:password@host:3306/database",
                                  .manual = "docs/reference/mysql.md",
                                  .own_keys = " cascades start_after spill_limit timeout ",
                                  .has_joins = true,
                                  .has_gtids = true};

// See sources/registry.h.
std::unique_ptr<Source> make_source(std::shared_ptr<const Config> config, std::stop_token stop);
std::optional<std::string> url_problem(const std::string& url);
std::string url_address(const std::string& url);
Naming naming(const std::string& url);
std::optional<bool> position_includes(std::string_view position, std::string_view other);

}  // namespace tidemark::mysql
