#pragma once

#include "engine/parts.h"
#include "sinks/sink.h"
#include "transform/dead_letters.h"

namespace tidemark {

// One session of a log's sink, while its lane has it closed, for events that lie outside the
// stream. What is refused becomes a new dead letter. Errors are the sink's.
class Resender final : private Receipts, private Rejects, private SourceRows {
 public:
  Resender(Parts& parts, const Stage& stage, SinkConfig sink, std::stop_token stop);
  Resender(const Resender&) = delete;
  Resender& operator=(const Resender&) = delete;
  ~Resender() { sink_.sink->close(); }

  void send(std::shared_ptr<const Batch> batch);
  // Returns once all that was sent is durable, in the sink or among the dead letters.
  void settle();

 private:
  void open();
  void durable_through(BatchId batch) override;
  void still_working() override { moved_at_ = Clock::now(); }
  void holding(std::size_t /*bytes*/) override {}
  void retrying(std::string_view why, const Event* refused) override;
  void reject(const Event& event, const RowRefused& refusal) override;
  [[nodiscard]] bool sets_rows_aside() const override { return true; }
  void sync() override { letters_.sync(); }
  std::optional<Row> complete(const Event& event, const std::vector<std::size_t>& holes) override;

  Parts& parts_;
  const Stage& stage_;
  // Set to take every refused row as a new dead letter.
  SinkConfig sink_;
  std::stop_token stop_;
  DeadLetters letters_;
  BatchId sent_ = 0;
  BatchId durable_ = 0;
  Instant moved_at_ = Clock::now();
};

}  // namespace tidemark
