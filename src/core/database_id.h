#pragma once

#include <string>

namespace tidemark {

// Tells one running PostgreSQL database from another, whatever their URLs say. Unlike
// postgres::ServerIdentity, it needs no replication connection.
struct DatabaseId {
  std::string system_id;
  std::string oid;
  // The server's start time, since a physical copy shares the system id and the OID.
  std::string started_at;

  // A name for the database that stays the same through restarts and failovers.
  [[nodiscard]] std::string name() const { return system_id + '_' + oid; }

  friend bool operator==(const DatabaseId&, const DatabaseId&) = default;
};

}  // namespace tidemark
