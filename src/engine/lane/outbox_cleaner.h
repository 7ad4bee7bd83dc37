// Deletes outbox rows once every sink holds their events durably.
//
// It is one more lane of the fan-out, and reports a batch durable only when that batch's rows are
// gone. So the slot cannot pass an insert whose row remains, and after a crash in between the
// replay brings the keys again, even those that an exactly-once sink skips. It needs no state of
// its own.
//
// Keys wait on disk and not in their batches: a sink may be unable to make anything durable before
// a large transaction's end, and the batches' memory must be free for that to arrive.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "os/record_file.h"
#include "pipeline/sink_lane.h"
#include "sources/postgres/catalog/source_schema.h"

namespace tidemark {

class OutboxCleaner final : public Sink {
 public:
  // Null unless the config asks for it. Refuses a table that it could not delete from.
  static std::unique_ptr<OutboxCleaner> make_if_wanted(const Config& config,
                                                       const SourceSchema& schema,
                                                       postgres::Connection& sql);
  explicit OutboxCleaner(const Config& config) : config_{config} {}

  SinkLane lane(const std::vector<SinkLane>& others);

  [[nodiscard]] std::string destination() const override { return "the outbox"; }
  [[nodiscard]] SinkCapabilities capabilities() const override { return {}; }
  SinkStatus open(const SinkContext& /*context*/) override { return {}; }
  void start(const SinkSession& session) override;
  void write(Delivery delivery) override;
  std::optional<Instant> advance() override;
  void close() noexcept override {}

 private:
  struct Waiting {
    BatchId batch;
    // Its records in keys_.
    std::size_t rows;
  };

  void delete_rows(std::size_t count);

  const Config& config_;
  // By table id.
  std::map<TableId, std::string> statements_;
  std::size_t table_count_ = 0;
  std::atomic<BatchId> others_durable_ = 0;

  SinkSession session_;
  std::unique_ptr<postgres::BriefConnection> sql_;
  // Written at the back and read at the front, so that space is freed under a steady load too.
  std::deque<RecordFile> keys_;
  std::deque<Waiting> waiting_;
  Instant next_delete_;
};

}  // namespace tidemark
