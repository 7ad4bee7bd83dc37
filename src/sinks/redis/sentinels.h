#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sinks/redis/connection.h"

namespace tidemark::redis {

// Finds the master, and notices when it is replaced. A master that has been replaced goes on taking
// writes until a sentinel reaches it, and then loses them, so its own word is not enough.
//
// Without sentinels in the address, the master is its one server and never moves.
class Sentinels {
 public:
  Sentinels(Address address, std::stop_token stop);

  void stop_on(const std::stop_token& stop);
  [[nodiscard]] Connection connect_to_master();
  // Throws RetryError if the sentinels now name another master. Silent ones change nothing.
  void require_same_master();
  // How many replicas could be promoted, when last asked.
  [[nodiscard]] std::size_t promotable_replicas() const { return known_.replicas; }

 private:
  struct Opinion {
    std::string master;
    // Raised by each failover.
    std::uint64_t epoch = 0;
    std::size_t replicas = 0;
    bool is_failing_over = false;
  };
  struct Sentinel {
    std::string host;
    std::optional<Connection> connection;
    Instant ask_after;
  };

  Opinion ask(Sentinel& sentinel);
  // The opinion with the highest epoch. Throws the gravest failure if no sentinel answers.
  Opinion ask_all();

  Address address_;
  std::stop_token stop_;
  std::vector<Sentinel> sentinels_;
  Opinion known_;
};

}  // namespace tidemark::redis
