// A load for a source that has no snapshot to share between connections. Tables are read by several
// workers, in ranges of their keys and at no one moment, since the stream from the load's point
// mends any row that is newer.
#pragma once

#include "config/config.h"
#include "os/spool.h"
#include "sources/source.h"

namespace tidemark {

// Keys are packed, and an empty one is no bound.
struct KeyRange {
  std::string after;
  std::string through;
  // The user's filter, in the source's query language.
  std::string condition;
  // The most rows to read, or zero for no limit.
  std::size_t limit = 0;
};

struct TableSize {
  std::uint64_t rows = 0;
  std::uint64_t bytes = 0;
};

// What such a load asks of its source. Any thread may call it.
class RangeSource {
 public:
  using OnRow = std::function<void(Row)>;

  struct Start {
    Lsn point;
    std::map<TableId, TableSize> sizes;
    // The packed rows of tables that were read exactly at the point.
    std::map<TableId, Spool> exact_rows;
    // Why some tables that had to be exact are missing from `exact_rows`.
    std::string obstacle;
  };

  // One worker's connection.
  class Reader {
   public:
    virtual ~Reader() = default;

    // The key that many rows after another. Empty if the table ends first.
    virtual std::string key_further(TableId table, const std::string& after, std::size_t rows) = 0;
    // Reads rows in key order. For a document, rows hold only the key.
    virtual void read(TableId table, const KeyRange& range, const OnRow& on_row) = 0;
    virtual void build_documents(TableId /*table*/, Spool& /*keys*/, const OnRow& /*on_row*/) {}
  };

  virtual ~RangeSource() = default;

  [[nodiscard]] virtual Start start(const SnapshotRequest& request,
                                    const std::vector<TableId>& exact,
                                    const std::stop_token& stop) const = 0;
  // Opens a reader that sees every commit below `point`.
  [[nodiscard]] virtual std::unique_ptr<Reader> connect(Lsn point,
                                                        const std::stop_token& stop) const = 0;
};

// `source` must keep the survey and the config alive.
std::unique_ptr<Snapshot> make_ranged_snapshot(std::unique_ptr<const RangeSource> source,
                                               const Survey& survey, const Config& config,
                                               SnapshotRequest request);

}  // namespace tidemark
