#pragma once

#include "config/config.h"
#include "sources/source.h"
#include "sources/source_kind.h"

// See sources/registry.h.
namespace tidemark::postgres {

inline constexpr SourceKind kKind{.name = kPostgres,
                                  .title = "PostgreSQL",
                                  .log_name = "WAL",
                                  .example_url = "postgres://user:password@host:5432/database",
                                  .manual = "docs/reference/source.md",
                                  .own_keys =
                                      " partition_names row_filters columns publication streaming "
                                      "catch_up catch_up_window catch_up_workers "
                                      "failover wal_budget on_wal_budget spill_limit timeout ",
                                  .has_byte_offsets = true,
                                  .has_joins = true};

std::unique_ptr<Source> make_source(std::shared_ptr<const Config> config, std::stop_token stop);
std::optional<std::string> url_problem(const std::string& url);
std::string url_address(const std::string& url);

}  // namespace tidemark::postgres
