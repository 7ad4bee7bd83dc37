#include "sinks/postgres/origin.h"

#include "core/digest.h"
#include "core/text.h"
#include "os/log.h"
#include "os/wait.h"
#include "sinks/postgres/privileges.h"

namespace tidemark::replica {
namespace {

constexpr const char* kFunctionsToWrite =
    "pg_replication_origin_create(text), pg_replication_origin_oid(text), "
    "pg_replication_origin_session_setup(text)";
constexpr const char* kFunctionToDrop = "pg_replication_origin_drop(text)";
constexpr std::string_view kConfiguredLimit = "53400";

std::string prefix_for(std::string_view database) { return fmt::format("tidemark_{}_", database); }

const char* limit_on_origins(const postgres::Connection& sql) {
  return sql.server_version() >= 180000 ? "max_active_replication_origins"
                                        : "max_replication_slots";
}

}  // namespace

std::string origin_prefix(const DatabaseId& database) { return prefix_for(database.name()); }

Origin::Origin(postgres::Connection& sql, const std::string& writer) : sql_{sql} {
  // An origin serves one connection in the whole cluster.
  const std::string here = sql.query("SELECT current_database()").front().text(0);
  // A writer's name starts with its source's.
  name_ = prefix_for(writer.substr(0, writer.find(' '))) +
          hex(sha256(here + ' ' + writer)).substr(0, 8);
}

bool Origin::exists() const {
  return !sql_.query("SELECT FROM pg_replication_origin WHERE roname = $1", {name_}).empty();
}

std::string Origin::missing_grant(const std::string& functions) const {
  const postgres::Result denied = sql_.query(
      "SELECT FROM unnest(string_to_array($1, ', ')) AS f"
      " WHERE NOT has_function_privilege(f, 'EXECUTE')",
      {functions});
  if (denied.empty()) return {};
  return fmt::format("GRANT EXECUTE ON FUNCTION {}, {} TO {};", kFunctionsToWrite, kFunctionToDrop,
                     role_of(sql_));
}

StopError Origin::none_is_free() const {
  const char* const limit = limit_on_origins(sql_);
  const int now = sql_.query("SELECT current_setting($1)", {limit}).front().number<int>(0);
  return {"two_way = true needs a replication origin, and the destination has none free",
          fmt::format("ALTER SYSTEM SET {} = {}; then restart the destination", limit, now + 10)};
}

void Origin::require_available() const {
  if (const std::string grant = missing_grant(kFunctionsToWrite); !grant.empty()) {
    throw StopError{
        fmt::format("two_way = true would loop, because role {} may not use a replication origin",
                    role_of(sql_)),
        grant};
  }
  // Only a superuser can see which origins are in use, so every origin counts against the limit.
  const postgres::Result is_full =
      sql_.query("SELECT count(*) >= current_setting($1)::int FROM pg_replication_origin",
                 {limit_on_origins(sql_)});
  if (is_full.front().flag(0) && !exists()) throw none_is_free();
}

void Origin::take_up(std::optional<bool> two_way) const {
  if (two_way.value_or(false)) require_available();
  try {
    sql_.query(
        "SELECT pg_replication_origin_create($1) WHERE pg_replication_origin_oid($1) IS NULL",
        {name_});
    sql_.query("SELECT pg_replication_origin_session_setup($1)", {name_});
  } catch (const postgres::SqlError& error) {
    if (two_way.value_or(false)) {
      if (error.sqlstate() == kConfiguredLimit) throw none_is_free();
      throw;
    }
    if (two_way) return;
    log::warn_once(
        "writing without a replication origin, so a pipeline in the other direction would loop: " +
            error.message(),
        "if there is none, set two_way = false");
  }
}

void Origin::drop(const std::stop_token& stop) const {
  if (!exists()) return;
  if (const std::string grant = missing_grant(kFunctionToDrop); !grant.empty())
    throw StopError{fmt::format("role {} may not drop origin {}", role_of(sql_), name_), grant};
  // A server process that is ending lets go of its origin a moment after its locks.
  for (int tries_left = 20;; --tries_left) {
    try {
      sql_.query("SELECT pg_replication_origin_drop($1)", {name_});
      return;
    } catch (const RetryError&) {
      if (tries_left == 0) throw;
      sleep_or_cancel(std::chrono::milliseconds{100}, stop);
    }
  }
}

}  // namespace tidemark::replica
