#pragma once

#include <optional>

#include "config/config.h"
#include "sources/mysql/client/connection.h"
#include "sources/mysql/client/gtid_set.h"
#include "sources/mysql/client/server.h"

namespace tidemark::mysql {

// The server cannot send the binlog from that point.
class LogUnavailable : public RetryError {
 public:
  using RetryError::RetryError;
};

// The binlog as a replica gets it: every transaction that is not in a set.
class Dump {
 public:
  enum class End : std::uint8_t { Never, WithTheLog };

  Dump(const SourceConfig& source, const Server& server, const GtidSet& from, End end,
       std::stop_token stop);

  // Waits for an event, whose checksum it verifies and leaves out. Valid until the next call.
  std::optional<std::string_view> next();

 private:
  Connection sql_;
  Problem lack_of_grant_;
  bool has_checksums_ = false;
};

}  // namespace tidemark::mysql
