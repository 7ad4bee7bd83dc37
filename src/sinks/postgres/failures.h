#pragma once

#include "pgwire/result.h"

namespace tidemark::replica {

// What an error of the destination calls for, beyond those that every connection retries.
enum class Failure : std::uint8_t {
  // Bad data, a constraint, a size limit, or what a trigger raised.
  Row,
  // The error passes by itself, or the next start finds what is missing and deals with it.
  Passing,
  // The destination may have been altered since its catalog was read. It is worth one more start.
  Outdated,
  Fatal,
};

// The SQLSTATE that the sink itself raises for an update that finds no row.
inline constexpr const char* kNoSuchRow = "02000";

Failure sort_failure(const postgres::SqlError& error);
// The error as a StopError, with a better fix than the server's hint if one is known.
StopError explain_failure(const postgres::SqlError& error);

}  // namespace tidemark::replica
