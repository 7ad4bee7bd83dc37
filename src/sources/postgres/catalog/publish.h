#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/config.h"
#include "sources/postgres/catalog/catalog.h"
#include "sources/postgres/catalog/publication.h"
#include "sources/postgres/catalog/write_safety.h"

namespace tidemark::postgres {

struct PublishRequest {
  std::string name;
  // The slot of the pipeline that asks. Only the pipeline that made a publication changes it.
  std::string owner;
  std::vector<Oid> tables;
  std::map<TableName, TableFilter> filters;
  // publish_via_partition_root, for a publication that has to be created.
  bool via_root = true;
};

bool is_owned_by(const Publication& publication, const std::string& owner);

// The tables that the publication lacks, or does not filter as asked.
std::vector<Oid> outdated_tables(const Catalog& catalog, const std::optional<Publication>& existing,
                                 const PublishRequest& request);

// Creates the publication, or brings our own up to date, or checks that someone else's will do.
// Leaves its changes uncommitted, so the caller must be in a transaction. Refuses, before the
// application can notice, to publish a table whose writes would then fail. Throws LockBusy.
void publish(Connection& sql, const Catalog& catalog, const std::optional<Publication>& existing,
             const PublishRequest& request);

// Removes tables from our publication, in a transaction of its own. If that cannot be done now, it
// warns and returns false.
bool unpublish(Connection& sql, const Catalog& catalog, const Publication& ours,
               const std::vector<Oid>& tables);

// Why publish() would fail, found without doing it. `planned` is what the publication would become.
std::vector<Problem> publishing_obstacles(Connection& sql, const Catalog& catalog,
                                          const std::optional<Publication>& existing,
                                          const Publication& planned,
                                          const PublishRequest& request);

}  // namespace tidemark::postgres
