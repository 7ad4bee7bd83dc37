#include "sources/mysql/client/claim.h"

#include <fmt/core.h>

#include "core/digest.h"
#include "core/text.h"
#include "os/log.h"
#include "sources/mysql/client/address.h"

namespace tidemark::mysql {
namespace {

// A lock's name may have 64 characters, and is shared by all databases of the server.
std::string lock_name(const SourceConfig& source) {
  const std::string digest =
      hex(sha256(Address::parse(source.endpoint.url).database + '\0' + source.slot));
  return fmt::format("'{}_{}'", source.slot.substr(0, 47), digest.substr(0, 16));
}

std::string holder_of(Connection& sql, const SourceConfig& source) {
  return sql.value(fmt::format("SELECT IS_USED_LOCK({})", lock_name(source)));
}

}  // namespace

Claim::Claim(const SourceConfig& source, bool takes_over, const std::stop_token& stop)
    : sql_{source.endpoint, stop, source.timeout.value_or(std::chrono::minutes{1})} {
  sql_.query("SET wait_timeout = 60");
  if (const std::string holder = takes_over ? holder_of(sql_, source) : ""; !holder.empty()) {
    try {
      sql_.query("KILL " + holder);
    } catch (const ServerError& error) {
      // It has just ended, or is another account's, and will time out.
      log::debug("cannot cut off the other instance: {}", error.message());
    }
  }
  if (sql_.value(fmt::format("SELECT GET_LOCK({}, 1)", lock_name(source))) == "1") return;
  throw AlreadyClaimed{fmt::format("another process reads the source as {}, by connection {}",
                                   source.slot, holder_of(sql_, source)),
                       "stop it, or give this pipeline another name"};
}

bool Claim::is_held(Connection& sql, const SourceConfig& source) {
  return !holder_of(sql, source).empty();
}

}  // namespace tidemark::mysql
