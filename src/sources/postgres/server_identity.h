#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "core/database_id.h"
#include "core/lsn.h"
#include "core/schema.h"

namespace tidemark::postgres {

// The source database as the state records it. It lasts through restarts and failovers.
struct ServerIdentity {
  std::string system_id;
  Oid database = 0;

  friend bool operator==(const ServerIdentity&, const ServerIdentity&) = default;
};

// A role that may not read the system's id must go by the database's OID alone.
inline bool is_database(const ServerIdentity& server, const DatabaseId& id) {
  return std::to_string(server.database) == id.oid &&
         (id.system_id == "unknown" || id.system_id == server.system_id);
}

// Every promotion or point-in-time restore starts a new timeline.
struct Timeline {
  std::uint32_t id = 0;
  // For each ancestor, where the history left it.
  std::map<std::uint32_t, Lsn> forks;
};

}  // namespace tidemark::postgres
