#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "config/config.h"
#include "sources/source.h"
#include "sources/source_kind.h"

namespace tidemark {

// Does no I/O. `stop` cuts the source's own waits short.
std::unique_ptr<Source> make_source(std::shared_ptr<const Config> config, std::stop_token stop);

// What is wrong with a source's URL, in words that repeat no part of it.
std::optional<std::string> source_url_problem(const std::string& url);
// Host, port and database, with no secret.
std::string source_address(const std::string& url);
const SourceKind& source_kind(const std::string& url);
Naming source_naming(const std::string& url);

// How much of the source's log lies between two offsets. Zero if `to` is not the later. Nothing
// for a source whose offsets count transactions.
std::optional<std::uint64_t> log_bytes_between(const SourceConfig& source, Lsn from, Lsn to);
// Whether `position`, a SourceHealth::position, includes the GTIDs in `other`. Empty if `other` is
// not a GTID set.
std::optional<bool> position_includes(std::string_view position, std::string_view other);

}  // namespace tidemark
