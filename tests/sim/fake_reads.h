#pragma once

#include "sim/shared_fakes.h"
#include "sources/source.h"

// The fake source's ways of reading tables.
namespace tidemark::sim {

// Every table as of the present end of the log.
struct ExactPoint final : StreamStart {
  explicit ExactPoint(Database& database);
  [[nodiscard]] Checkpoint checkpoint() const override { return {point}; }

  Lsn point;
  std::vector<Rows> tables;
};

std::unique_ptr<Snapshot> make_snapshot(const SharedFakes& fakes, SnapshotRequest request);
std::unique_ptr<TableReader> make_table_reader(const SharedFakes& fakes, TableId table);
std::unique_ptr<Lookups> make_lookups(const SharedFakes& fakes);

}  // namespace tidemark::sim
