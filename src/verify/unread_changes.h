#pragma once

#include <functional>

#include "config/config.h"
#include "pipeline/sink_lane.h"
#include "sources/postgres/catalog/source_schema.h"

namespace tidemark {

// The changes that the pipeline has not confirmed, read through a temporary copy of its slot. All
// before them are durable in every sink.
class UnreadChanges {
 public:
  // Fixes where they start.
  UnreadChanges(const Config& config, SourceSchema& schema, const std::stop_token& stop);

  // Those to one table that commit before `until`, as that sink would get them. Call once.
  void read(std::size_t sink, TableId table, Lsn until,
            const std::function<void(const Event&)>& on_change);
  // Instead: only decodes them, for what the schema's ColumnTracker learns from that. Returns once
  // `sql` sees that the copy no longer takes up a slot.
  void pass_over(Lsn until, postgres::Connection& sql);

 private:
  void stream(SinkLane lane, Lsn until);

  const Config& config_;
  SourceSchema& schema_;
  std::stop_token stop_;
  std::string slot_;
  postgres::Connection replication_;
};

}  // namespace tidemark
