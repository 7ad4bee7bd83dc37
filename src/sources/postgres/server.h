#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pgwire/connection.h"
#include "pgwire/server_facts.h"
#include "sources/postgres/catalog/write_safety.h"
#include "sources/postgres/server_identity.h"
#include "sources/postgres/transactions.h"

namespace tidemark::postgres {

// SQL expressions for the end of the WAL. On a standby both are the replay position, since nothing
// beyond can be decoded or seen.
inline constexpr std::string_view kFlushedWalEnd =
    "(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()"
    " ELSE pg_current_wal_flush_lsn() END)";
inline constexpr std::string_view kInsertedWalEnd =
    "(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()"
    " ELSE pg_current_wal_insert_lsn() END)";

// Why the server cannot be streamed from, or would be harmed by it.
std::vector<Problem> server_problems(Connection& sql, bool wants_failover);
void check_server(Connection& sql, bool wants_failover);
// Whether a failover slot is sent only what some standby already has.
bool standbys_get_wal_first(Connection& sql);
Problem unguarded_failover();
void refuse_to_be_synchronous_standby(Connection& sql);
bool names_standby(std::string_view synchronous_standby_names, std::string_view application_name);

Connection open_replication(const Endpoint& endpoint, Connection& sql, std::stop_token stop);
ServerIdentity identify(Connection& replication);
Timeline read_timeline(Connection& replication);

Lsn flushed_wal_end(Connection& sql);

// A process that is waiting for a lock held by one of these.
std::optional<int> process_blocked_by(Connection& sql, const std::vector<int>& pids);

}  // namespace tidemark::postgres
