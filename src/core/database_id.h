#pragma once

#include <string>

namespace tidemark {

// Tells one running PostgreSQL database from another, whatever their URLs say. Unlike
// postgres::ServerIdentity, it needs no replication connection.
struct DatabaseId {
  std::string system_id;
  std::string oid;
  // A copy of the files shares the other two.
  std::string started_at;

  // Lasts through restarts and failovers.
  [[nodiscard]] std::string name() const { return system_id + '_' + oid; }

  friend bool operator==(const DatabaseId&, const DatabaseId&) = default;
};

}  // namespace tidemark
