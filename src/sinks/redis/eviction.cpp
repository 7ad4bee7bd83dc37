#include "sinks/redis/eviction.h"

#include <fmt/core.h>

#include "core/numbers.h"

namespace tidemark::redis {
namespace {

std::string_view info_value(std::string_view info, std::string_view name) {
  const auto at = info.find(fmt::format("\n{}:", name));
  if (at == std::string_view::npos) return {};
  info.remove_prefix(at + name.size() + 2);
  return info.substr(0, info.find_first_of("\r\n"));
}

}  // namespace

Eviction Eviction::read(Connection& redis) {
  Eviction eviction;
  if (const auto stats = redis.call_if_allowed({"INFO", "stats"}))
    eviction.evicted = parse_integer<std::uint64_t>(info_value(stats->text(), "evicted_keys"));
  if (const auto memory = redis.call_if_allowed({"INFO", "memory"})) {
    eviction.policy = info_value(memory->text(), "maxmemory_policy");
    eviction.max_memory =
        parse_integer<std::uint64_t>(info_value(memory->text(), "maxmemory")).value_or(0);
  }
  if (!eviction.policy.empty()) return eviction;
  if (const auto config = redis.call_if_allowed({"CONFIG", "GET", "maxmemory-policy"}))
    eviction.policy = config->field("maxmemory-policy");
  if (eviction.policy.empty()) eviction.policy = redis.address().stated_policy;
  return eviction;
}

// Whatever maxmemory is: once it is set, a stream can be gone before we look again.
void Eviction::require_safe_for_streams(const Login& login) const {
  if (!may_take_any_key()) return;
  if (policy.empty()) {
    throw StopError{
        "the server does not tell its maxmemory-policy, which could let it evict a whole stream",
        fmt::format("run ACL SETUSER {} +info; or make sure of the policy, and set "
                    "maxmemory_policy = \"noeviction\" in the sink",
                    login.user.empty() ? "default" : login.user)};
  }
  throw StopError{
      fmt::format("maxmemory-policy is {}, which lets Redis evict a whole stream", policy),
      "run CONFIG SET maxmemory-policy noeviction; set it in the server's config file or your "
      "provider's settings too. A volatile policy is as safe"};
}

}  // namespace tidemark::redis
