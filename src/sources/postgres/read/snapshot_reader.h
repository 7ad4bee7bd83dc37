// Reads tables as of an exported snapshot, in ranges of pages.
//
// A snapshot does not protect against DDL: a table rewritten after it was taken reads as empty,
// with no error, and a name may by then mean another table or column. Locking every table for the
// whole load would close that door, but an ALTER or TRUNCATE would queue behind us for hours, and
// the application's writes behind it. So each chunk takes the lock, proves that the table is still
// the one in the snapshot, reads, and lets go. If the proof fails, the table starts over.
// It also does when a chunk is slow and someone is waiting for its lock: see TableSnapshot.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "core/event.h"
#include "sources/postgres/catalog/source_table.h"
#include "sources/postgres/read/pages_read.h"

namespace tidemark::postgres {

struct Chunk {
  const SourceTable* table = nullptr;
  const SourceTable::Leaf* leaf = nullptr;
  Oid filenode = 0;
  std::uint64_t first_page = 0;
  // The last chunk of a leaf is open-ended.
  std::uint64_t end_page = PagesRead::kEnd;
  // Its size on the server's disk, for showing progress.
  std::uint64_t bytes = 0;
};

// This snapshot can no longer show that table. It is still good for the others.
class TableChanged : public RetryError {
 public:
  using RetryError::RetryError;
};

// One connection inside the snapshot. Throws TableChanged.
class SnapshotReader {
 public:
  // By table and leaf.
  using Done = std::map<std::pair<TableId, Oid>, PagesRead>;

  // With no snapshot, each chunk has one of its own.
  SnapshotReader(const Endpoint& endpoint, const std::optional<std::string>& snapshot,
                 const Catalog& catalog, std::stop_token stop);

  // Checks that the snapshot shows these tables as the catalog does, and splits them, in order,
  // into several chunks for each worker, leaving out what is done.
  std::vector<Chunk> plan(const std::vector<const SourceTable*>& tables, std::size_t workers,
                          const Done& done);

  [[nodiscard]] int backend_pid() const { return sql_.backend_pid(); }

  // As pg_snapshot spells it.
  std::string snapshot() { return sql_.query("SELECT pg_current_snapshot()").front().text(0); }

  // The row is valid during the call.
  void read(const Chunk& chunk, const std::function<void(Row)>& on_row);

 private:
  void lock_and_check(const CatalogTable& leaf, const Table& shape, const std::string& columns);

  Connection sql_;
  const Catalog& catalog_;
};

}  // namespace tidemark::postgres
