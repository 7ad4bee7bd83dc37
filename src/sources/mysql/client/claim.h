#pragma once

#include "config/config.h"
#include "sources/mysql/client/connection.h"

namespace tidemark::mysql {

class AlreadyClaimed : public PassingRefusal {
 public:
  using PassingRefusal::PassingRefusal;
};

// Keeps two instances from reading as one pipeline. It is a named lock on the server, held by a
// connection of its own, so it ends with the process, or a minute after its last sign of life.
class Claim {
 public:
  // With `takes_over`, kills the holder's connection. Throws AlreadyClaimed if the lock stays
  // taken.
  Claim(const SourceConfig& source, bool takes_over, const std::stop_token& stop);

  // Any statement on it is a sign of life, and fails if the claim is lost.
  Connection& connection() { return sql_; }

  static bool is_held(Connection& sql, const SourceConfig& source);

 private:
  Connection sql_;
};

}  // namespace tidemark::mysql
