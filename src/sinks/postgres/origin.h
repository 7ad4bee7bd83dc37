#pragma once

#include <optional>
#include <string>

#include "core/database_id.h"
#include "pgwire/connection.h"

namespace tidemark::replica {

// How the name of every origin starts that stands for that database.
std::string origin_prefix(const DatabaseId& database);

// The replication origin that marks one writer's transactions as coming from its source, so that a
// pipeline in the other direction can pass them over.
class Origin {
 public:
  Origin(postgres::Connection& sql, const std::string& writer);

  // Changes nothing. Throws StopError if take_up() would fail under two_way = true.
  void require_available() const;
  // Sets the origin up for this connection. A failure is fatal only under two_way = true, which
  // would loop without an origin.
  void take_up(std::optional<bool> two_way) const;
  void drop(const std::stop_token& stop) const;

 private:
  [[nodiscard]] bool exists() const;
  // The GRANT that the role needs to call those functions. Empty if it may call them all.
  [[nodiscard]] std::string missing_grant(const std::string& functions) const;
  [[nodiscard]] StopError none_is_free() const;

  postgres::Connection& sql_;
  std::string name_;
};

}  // namespace tidemark::replica
