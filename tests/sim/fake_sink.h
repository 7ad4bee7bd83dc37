#pragma once

#include <deque>

#include "sim/shared_fakes.h"
#include "sinks/sink.h"

namespace tidemark::sim {

// A log or a mirror, with its destination. What it accepts becomes durable a little later. It
// checks the order of the changes as they do.
class FakeSink final : public Sink {
 public:
  enum class Health : std::uint8_t {
    Well,
    // It takes deliveries, and nothing becomes durable.
    Stalled,
    // A write does not return.
    Blocked,
    // Some calls fail.
    Flaky,
    // Every call fails, open() too.
    Down,
  };

  FakeSink(const SharedFakes& fakes, std::string name, bool is_mirror);

  Health health = Health::Well;
  // Changes that commit below this may be missing.
  Lsn excused_below;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool is_mirror() const { return can_.mirrors_tables; }
  // The index in the database's log of the first change that it is owed and does not hold durably.
  [[nodiscard]] std::size_t first_owed() const;
  // How its durable rows differ from the database's. A log's are what its events add up to.
  [[nodiscard]] std::optional<std::string> difference() const;

  [[nodiscard]] std::string destination() const override { return name_; }
  [[nodiscard]] SinkCapabilities capabilities() const override { return can_; }
  SinkStatus open(const SinkContext& context) override;
  void start(const SinkSession& session) override { session_ = session; }
  void write(Delivery delivery) override;
  std::optional<Instant> advance() override;
  void close() noexcept override;
  [[nodiscard]] std::unique_ptr<TableCopy> read_back(const SinkContext& context,
                                                     const SinkTable& table) const override;

 private:
  // An event, or with `ends` the end of a delivery.
  struct Record {
    Op op = Op::Begin;
    TableId table = 0;
    std::optional<Position> position;
    Position mark;
    std::size_t key = 0;
    std::size_t old_key = 0;
    std::size_t version = 0;
    std::optional<std::size_t> big;
    std::optional<BatchId> ends;
    std::shared_ptr<const Batch> batch;
    // It and all before it may become durable together.
    bool may_commit = true;
  };

  void reach_destination();
  [[nodiscard]] Record record_of(const Event& event) const;
  // Makes at most that many durable. Gives the last delivery that they complete.
  std::optional<BatchId> persist(std::size_t records);
  void check_order(const Record& record, Position position);
  void apply(const Record& record);

  SharedFakes fakes_;
  std::string name_;
  SinkCapabilities can_;
  bool commits_whole_transactions_;
  std::size_t sync_milliseconds_;

  SinkSession session_;
  std::deque<Record> accepted_;
  bool is_in_transaction_ = false;
  std::optional<Instant> sync_at_;

  SinkStatus status_;
  std::vector<Rows> tables_;
  std::size_t next_change_ = 0;
};

}  // namespace tidemark::sim
