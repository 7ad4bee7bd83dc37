#include "sinks/redis/refusals.h"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>

#include "core/error.h"
#include "core/text.h"

namespace tidemark::redis {
namespace {

bool starts_with_any(std::string_view reply, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts,
                             [reply](std::string_view start) { return reply.starts_with(start); });
}

// A restart, a failover, a slow script, a full disk or memory, or too few replicas or connections.
bool passes_by_itself(std::string_view reply) {
  return starts_with_any(
      reply, {"LOADING", "BUSY", "TRYAGAIN", "MASTERDOWN", "NOMASTERLINK", "READONLY", "REDIRECT",
              "MISCONF", "NOREPLICAS", "UNBLOCKED", "EXECABORT", "IDONTKNOW",
              "ERR max number of clients", "ERR WAIT cannot be used with"});
}

std::string grant(const Login& login, std::string_view rules) {
  return fmt::format("run ACL SETUSER {} {}", login.user.empty() ? "default" : login.user, rules);
}

}  // namespace

void refuse_cluster() {
  throw StopError{
      "the server is part of a Redis Cluster, where no transaction can hold both our position and "
      "keys of other slots",
      "use a server that is not in cluster mode"};
}

void refuse_stranger() {
  throw StopError{"the server's reply is not what Redis sends",
                  "check the sink's url, and whether it needs rediss:// for TLS"};
}

bool is_forbidden(std::string_view reply) {
  return starts_with_any(reply, {"NOPERM", "ERR"}) && !passes_by_itself(reply);
}

bool denies_key(std::string_view reply) {
  return contains_text(reply, "NOPERM") && contains_text(reply, "to access");
}

void throw_error(std::string_view reply, const Address& address) {
  // EXEC is refused for the same reasons as any write, under a code of its own.
  constexpr std::string_view kAborted = "EXECABORT Transaction discarded because of: ";
  if (reply.starts_with(kAborted)) reply.remove_prefix(kAborted.size());
  // An unknown command's error repeats its arguments.
  reply = reply.substr(0, reply.find(", with args"));
  const std::string cause = fmt::format(
      "{} refused: {}", address.is_sentinel ? "sentinel " + address.socket.host : "Redis", reply);
  const std::string_view own = address.is_sentinel ? "sentinel_" : "";

  if (starts_with_any(reply, {"MOVED", "ASK", "CROSSSLOT", "CLUSTERDOWN",
                              "ERR SELECT is not allowed in cluster"}))
    refuse_cluster();
  if (reply.starts_with("OOM"))
    throw RetryError{cause + " (raise maxmemory, or let a cache evict with allkeys-lru)"};
  if (passes_by_itself(reply)) throw RetryError{cause};
  if (contains_text(reply, "without any password configured"))
    throw LoginRefused{cause, fmt::format("remove the sink's {}password", own)};
  if (starts_with_any(reply, {"NOAUTH", "WRONGPASS", "ERR AUTH", "ERR invalid password"}) ||
      contains_text(reply, "IAM Authentication"))
    throw LoginRefused{cause, fmt::format("correct the sink's {0}user and {0}password", own)};
  if (reply.starts_with("DENIED")) {
    throw LoginRefused{
        cause.substr(0, cause.find(" because")),
        fmt::format("set requirepass on that server, and give it as the sink's {}password", own)};
  }
  if (reply.starts_with("NOPERM")) {
    const Login& login = address.login;
    throw StopError{
        cause, grant(login, denies_key(reply) ? fmt::format("{} {}", login.commands, login.keys)
                                              : login.commands)};
  }
  if (reply.starts_with("WRONGTYPE"))
    throw StopError{cause, "remove the key that is in the way, or choose other names"};
  if (reply.starts_with("ERR DB index"))
    throw StopError{cause, "end the sink's url with a database that the server has, such as /0"};
  if (reply.starts_with("ERR No such master")) {
    throw StopError{cause, "put in the sink's url a name that SENTINEL MASTERS lists"};
  }
  if (contains_text(reply, "invalid bulk length") || contains_text(reply, "proto-max-bulk-len")) {
    throw StopError{cause, "raise proto-max-bulk-len and client-query-buffer-limit on the server"};
  }
  throw StopError{cause,
                  "remove that cause on the server, which must be Redis 6 or later, or Valkey"};
}

}  // namespace tidemark::redis
