#include "sim/fake_source.h"

#include "sim/fake_reads.h"
#include "sim/plain_survey.h"

namespace tidemark::sim {
namespace {

class LogReader final : public ChangeReader {
 public:
  LogReader(const SharedFakes& fakes, const StreamRequest& request)
      : fakes_{fakes},
        database_{fakes.database},
        wakeup_{request.wakeup},
        released_{database_.slot.value_or(Lsn{})},
        read_through_{released_},
        next_{database_.index_of({std::max(request.from, released_)})} {
    if (request.from < released_) fakes_.findings.fail("the stream is asked for what was released");
  }
  LogReader(const LogReader&) = delete;
  LogReader& operator=(const LogReader&) = delete;
  ~LogReader() override { database_.listener = nullptr; }

  Input read(Batcher& out, const Conditions& conditions, Instant now) override {
    await_release();
    if (!conditions.has_room) return Input::More;
    if (read_through_ < database_.purged_below) throw RetryError{"the log has been purged"};
    const std::uint64_t batches = out.batches();
    for (std::size_t left = fakes_.random.between(1, 60); next_ < database_.log().size(); --left) {
      if (left == 0 || out.batches() != batches) return Input::More;
      read_through_ = database_.log()[next_].commit;
      give(database_.log()[next_++], out, now);
    }
    out.keepalive(read_through_ = database_.end());
    return Input::Drained;
  }

  Runner::Turn next_turn(Input input, const Conditions& conditions, Instant now) override {
    database_.listener = input == Input::Drained ? wakeup_ : nullptr;
    const bool has_input = input == Input::More || next_ < database_.log().size();
    return {has_input && conditions.has_room ? now : now + std::chrono::milliseconds{500}};
  }

  [[nodiscard]] Lsn released() const override { return released_; }
  Checkpoint checkpoint_at(Lsn offset) override {
    fakes_.reach_database();
    return {offset};
  }
  // The message may still be on its way when the process ends.
  void release(const Checkpoint& checkpoint, Instant /*now*/) override {
    released_ = checkpoint.offset;
    if (!fakes_.random.one_in(4)) await_release();
  }
  void await_release() override {
    fakes_.reach_database();
    if (!database_.slot) throw RetryError{"the slot is gone"};
    database_.slot = released_;
  }
  void require_complete() override {}

 private:
  void give(const Database::Change& change, Batcher& out, Instant now) const {
    if (change.seq == 1) out.begin({change.commit, change.xid, fakes_.scheduler.wall_clock()});
    RowText after{change.key, change.row};
    if (change.leaves_big() && !database_.pins_nothing)
      after.values[2] = Value{Value::Kind::Unchanged};
    RowText before{change.old_key, {}};
    before.values[1] = before.values[2] = Value{Value::Kind::Absent};
    Event event{
        .op = change.op, .table = database_.shapes()[change.table].get(), .seq = change.seq};
    if (change.op == Op::Delete || change.key != change.old_key) event.old_row = before.values;
    if (change.op == Op::Insert || change.op == Op::Update) event.new_row = after.values;
    out.add(event, now);
    if (change.is_last) out.commit(change.commit_end());
  }

  SharedFakes fakes_;
  Database& database_;
  const Wakeup* wakeup_;
  Lsn released_;
  Lsn read_through_;
  std::size_t next_;
};

class SlotProbe final : public SourceProbe {
 public:
  explicit SlotProbe(const SharedFakes& fakes) : fakes_{fakes} {}

  SourceHealth health() override {
    fakes_.reach_database();
    const Lsn end = fakes_.database.end();
    SourceHealth health{.asked = fakes_.scheduler.now(), .inserted = end, .flushed = end};
    health.keeps_log_for_us = !fakes_.database.pins_nothing;
    if (const auto slot = fakes_.database.slot; slot && health.keeps_log_for_us)
      health.retention = {*slot, end.offset() - slot->offset()};
    return health;
  }
  void nudge() override {}
  Lsn reachable(std::optional<Lsn> /*offset*/) override { return fakes_.database.end(); }
  bool retains_for(const SourceMemory& /*memory*/) override { return true; }
  void give_up_retention(std::uint64_t /*budget*/) override {
    fakes_.findings.fail("the slot was given up");
  }

 private:
  SharedFakes fakes_;
};

class DatabaseSurvey final : public PlainSurvey {
 public:
  DatabaseSurvey(const SharedFakes& fakes, const SourceMemory& memory) : fakes_{fakes} {
    Database& source = fakes.database;
    if (source.pins_nothing) {
      const bool is_kept = memory.released && memory.released->offset >= source.purged_below;
      source.slot = is_kept ? std::optional{memory.released->offset} : std::nullopt;
    }
    for (const auto& shape : source.shapes()) tables.push_back({.shape = shape, .key = shape->key});
    record = "{}";
    is_published = true;
    is_remembered_stream = !memory.record.empty();
    end = shared_history = source.end();
    if (source.slot) kept_from = {*source.slot};
    if (memory.released && !source.slot) gap = "the slot is gone";
    if (memory.released && source.slot > memory.released->offset)
      fakes.findings.fail("the slot was moved before that was recorded");
  }

  [[nodiscard]] std::unique_ptr<Snapshot> snapshot(SnapshotRequest request) const override {
    return make_snapshot(fakes_, std::move(request));
  }
  [[nodiscard]] std::unique_ptr<TableReader> reader(TableId table,
                                                    std::stop_token /*stop*/) const override {
    return make_table_reader(fakes_, table);
  }
  [[nodiscard]] std::unique_ptr<Lookups> lookups(std::stop_token /*stop*/) const override {
    return make_lookups(fakes_);
  }

 private:
  SharedFakes fakes_;
};

class FakeSource final : public Source {
 public:
  explicit FakeSource(const SharedFakes& fakes) : fakes_{fakes} {}

  std::shared_ptr<const Survey> survey(const SourceMemory& memory, bool /*takes_over*/) override {
    return preview(memory);
  }
  void end_stream() override { fakes_.findings.fail("an intact slot was dropped"); }
  std::shared_ptr<const Survey> publish(const SourceMemory& memory) override {
    return preview(memory);
  }
  std::shared_ptr<const StreamStart> begin_stream(bool /*for_snapshots*/) override {
    fakes_.reach_database();
    const auto start = std::make_shared<ExactPoint>(fakes_.database);
    fakes_.database.slot = fakes_.database.slot_began = start->point;
    return start;
  }
  std::unique_ptr<ChangeReader> changes(StreamRequest request) override {
    fakes_.reach_database();
    fakes_.findings.count("stream opened");
    return std::make_unique<LogReader>(fakes_, request);
  }
  Lsn reachable(std::optional<Lsn> /*offset*/) override { return fakes_.database.end(); }
  void disconnect() override {}

  [[nodiscard]] std::unique_ptr<SourceProbe> probe(std::stop_token /*stop*/) const override {
    return std::make_unique<SlotProbe>(fakes_);
  }
  [[nodiscard]] std::shared_ptr<const Survey> preview(const SourceMemory& memory) const override {
    fakes_.reach_database();
    return std::make_shared<DatabaseSurvey>(fakes_, memory);
  }
  [[nodiscard]] Findings check(const SourceMemory& /*memory*/) const override { return {}; }
  [[nodiscard]] Tail tail(const SourceMemory& /*memory*/, StreamRequest /*request*/,
                          const std::function<void(const Survey&)>& /*accept*/) const override {
    return {};
  }
  void require_same_stream(const SourceMemory& /*memory*/) const override {}
  [[nodiscard]] bool drop(const SourceMemory& /*memory*/,
                          const DropRequest& /*request*/) const override {
    return false;
  }

 private:
  SharedFakes fakes_;
};

}  // namespace

std::unique_ptr<Source> make_fake_source(const SharedFakes& fakes) {
  return std::make_unique<FakeSource>(fakes);
}

}  // namespace tidemark::sim
