#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "core/settings.h"
#include "sinks/sink.h"

namespace tidemark {

inline constexpr auto kRedisSinkKeys = std::to_array<std::string_view>(
    {"mode", "key", "keys", "old_keys", "value", "ttl", "max_length", "wait_replicas",
     "maxmemory_policy", "user", "password", "password_command", "sentinel_user",
     "sentinel_password", "sentinel_password_command", "ca_file", "cert_file", "key_file",
     "timeout"});

// A cache, its invalidation, or streams, exactly once. See docs/reference/redis.md.
std::unique_ptr<Sink> make_redis_sink(const Setting& url, const Setting& section);

}  // namespace tidemark
