#include "sources/postgres/stream/live_lookups.h"

#include <fmt/core.h>

#include <thread>

#include "sources/postgres/transactions.h"

namespace tidemark::postgres {

using namespace std::chrono_literals;

std::shared_ptr<const Type> LiveLookups::type(Oid oid, const TableName& announced, Xid xid) {
  if (auto known = types_.known(oid)) return known;
  if (auto found = types_.resolve(sql_.get(), oid)) return found;
  require_visible(xid);
  if (auto found = types_.resolve(sql_.get(), oid)) return found;
  return types_.resolve_dropped(sql_.get(), oid, announced);
}

std::optional<std::vector<std::string>> LiveLookups::key_columns(Oid table) {
  Catalog now{sql_.get(), table};
  if (now.find(table) == nullptr) return std::nullopt;
  now.read_columns(sql_.get(), {table});
  return now.at(table).key_columns();
}

void LiveLookups::add_constraints(Oid table, Table& shape, bool fresh) {
  if (fresh) {
    if (Catalog now{sql_.get(), table}; now.find(table) != nullptr) {
      now.read_columns(sql_.get(), {table});
      now.at(table).add_constraints(shape);
      return;
    }
  }
  catalog_.at(table).add_constraints(shape);
}

std::vector<Oid> LiveLookups::lineage(Oid table, Xid xid) {
  // A partition that was dropped or detached since start-up still belonged here for its changes.
  if (std::vector<Oid> known = catalog_.lineage(table); known.size() > 1) return known;
  if (std::vector<Oid> now = Catalog{sql_.get(), table}.lineage(table); now.size() > 1) return now;
  require_visible(xid);
  return Catalog{sql_.get(), table}.lineage(table);
}

std::vector<Oid> LiveLookups::leaves(Oid table) { return Catalog{sql_.get(), table}.leaves(table); }

bool LiveLookups::any_rolled_back(const std::vector<Xid>& xids) {
  return postgres::any_rolled_back(sql_.get(), xids);
}

// What the catalog lacks may have been dropped, or may come from this very transaction.
void LiveLookups::require_visible(Xid xid) {
  const Instant deadline = Clock::now() + 1s;
  while (!all_visible(sql_.get(), {xid})) {
    if (Clock::now() >= deadline) {
      throw RetryError{fmt::format(
          "transaction {} has committed but is not visible yet; it may be waiting for a "
          "synchronous standby",
          xid)};
    }
    std::this_thread::sleep_for(10ms);
  }
}

}  // namespace tidemark::postgres
