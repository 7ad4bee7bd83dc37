#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/error.h"
#include "sinks/redis/connection.h"

namespace tidemark::redis {

// In the progress hash: the server has evicted keys that have no expiry.
inline constexpr std::string_view kEvictsField = "evicts";

// What a server says of evicting keys. Managed services disable CONFIG, so INFO is asked first.
struct Eviction {
  // Empty if it is not known.
  std::string policy;
  // Zero for no limit, or if it is not known.
  std::uint64_t max_memory = 0;
  // Since the server started, of any database.
  std::optional<std::uint64_t> evicted;

  static Eviction read(Connection& redis);

  // Whether the policy can evict keys that have no expiry, such as streams and our progress hash.
  [[nodiscard]] bool may_take_any_key() const {
    return policy != "noeviction" && !policy.starts_with("volatile-");
  }
  // Without a count, the policy is taken for proof.
  [[nodiscard]] bool has_taken_any_key() const {
    return may_take_any_key() && (evicted ? *evicted > 0 : !policy.empty());
  }
  // Throws StopError unless the policy is known to spare streams.
  void require_safe_for_streams(const Login& login) const;
};

}  // namespace tidemark::redis
