#pragma once

#include <optional>
#include <string>

#include "config/config.h"
#include "pgwire/connection.h"
#include "sources/source.h"

namespace tidemark::postgres {

// On a standby, both ends of the WAL are where replay stands.
SourceHealth read_wal(Connection& sql, const std::string& slot = {});

// On an idle server, the WAL's last records may never be flushed. An empty commit after them is.
void nudge_wal(Connection& sql);

// See SourceProbe::reachable().
Lsn reachable_position(Connection& sql, std::optional<Lsn> lsn);

std::unique_ptr<SourceProbe> make_probe(const SourceConfig& source, std::stop_token stop);

}  // namespace tidemark::postgres
