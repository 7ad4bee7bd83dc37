#include "sim/fake_sink.h"

#include <fmt/core.h>

#include <ranges>

namespace tidemark::sim {
namespace {

class HeldRows final : public TableCopy {
 public:
  explicit HeldRows(const Rows& rows) : rows_{rows} {}

  std::string id_of(Row row) override { return pack(row.first(1)); }
  Row spell(Row row) override { return row; }
  void scan(const OnRow& on_row) override {
    for (const auto& [key, row] : rows_) {
      const RowText text{key, row};
      on_row(id_of(text.values), text.values);
    }
  }

 private:
  const Rows& rows_;
};

}  // namespace

FakeSink::FakeSink(const SharedFakes& fakes, std::string name, bool is_mirror)
    : fakes_{fakes},
      name_{std::move(name)},
      can_{.stores_position = fakes.random.one_in(2), .mirrors_tables = is_mirror},
      commits_whole_transactions_{fakes.random.one_in(3)},
      sync_milliseconds_{fakes.random.one_in(3) ? 200U : 5U},
      status_{name_, SinkStatus::Contents::Empty},
      tables_(fakes.database.shapes().size()) {
  can_.records_loads = is_mirror && can_.stores_position && fakes.random.one_in(2);
  can_.hides_replays = is_mirror && !can_.stores_position && fakes.random.one_in(3);
}

std::size_t FakeSink::first_owed() const {
  const Database& database = fakes_.database;
  return std::max(next_change_,
                  database.index_of({database.slot ? std::max(excused_below, database.slot_began)
                                                   : Lsn::never()}));
}

std::optional<std::string> FakeSink::difference() const {
  for (TableId table = 0; table < tables_.size(); ++table) {
    const Rows wanted = fakes_.database.visible_rows(table);
    const auto is_same = [&](const auto& a, const auto& b) {
      return a.first == b.first && a.second.version == b.second.version &&
             (!is_mirror() || a.second.big == b.second.big);
    };
    const auto [held, right] = std::ranges::mismatch(tables_[table], wanted, is_same);
    const auto text = [](const auto& row, const Rows& rows) {
      return row == rows.end()
                 ? "nothing"
                 : fmt::format("({}, {}, {})", row->first, row->second.version, row->second.big);
    };
    if (held != tables_[table].end() || right != wanted.end())
      return fmt::format("{} has {} for {} in t{}", name_, text(held, tables_[table]),
                         text(right, wanted), table);
  }
  return std::nullopt;
}

void FakeSink::reach_destination() {
  fakes_.scheduler.yield();
  if (!fakes_.scheduler.allows_effect()) throw Cancelled{};
  if (health == Health::Down || (health == Health::Flaky && fakes_.random.one_in(10))) {
    fakes_.findings.count(session_.receipts == nullptr ? "sink failed to open" : "sink failed");
    throw RetryError{"the destination is down"};
  }
}

SinkStatus FakeSink::open(const SinkContext& /*context*/) {
  reach_destination();
  return status_;
}

// Replays can put other rows under a key, so only a mirror that has none keeps a value that an
// update leaves out.
FakeSink::Record FakeSink::record_of(const Event& event) const {
  Record record{.op = event.op, .position = event.position(), .mark = event.load_mark()};
  if (event.table != nullptr) record.table = event.table->id;
  if (event.keyed_row().empty()) return record;
  record.key = number_in(event.keyed_row()[0]);
  record.old_key = event.old_row.empty() ? record.key : number_in(event.old_row[0]);
  if (event.op == Op::Delete) return record;
  record.version = number_in(event.new_row[1]);
  std::optional<Row> row = event.new_row;
  if (is_mirror() && !can_.stores_position)
    row = session_.source->complete(event, event.unchanged_columns());
  if (row && (*row)[2].has_text()) record.big = number_in((*row)[2]);
  return record;
}

void FakeSink::write(Delivery delivery) {
  if (health == Health::Blocked) {
    fakes_.findings.count("sink blocked");
    fakes_.scheduler.block_until([this] { return session_.stop.stop_requested(); });
    if (session_.stop.stop_requested()) throw Cancelled{};
    throw RetryError{"the destination has not answered"};
  }
  reach_destination();
  for (const Event& event : delivery.events) {
    if (event.position()) is_in_transaction_ = event.op != Op::Commit;
    accepted_.push_back(record_of(event));
    accepted_.back().may_commit = !commits_whole_transactions_ || !is_in_transaction_;
  }
  accepted_.push_back({.ends = delivery.id,
                       .batch = commits_whole_transactions_ ? nullptr : std::move(delivery.batch),
                       .may_commit = !commits_whole_transactions_ || !is_in_transaction_});
  if (!sync_at_) sync_at_ = fakes_.within(sync_milliseconds_);
}

std::optional<Instant> FakeSink::advance() {
  if (!sync_at_ || fakes_.scheduler.now() < *sync_at_) return sync_at_;
  if (health == Health::Stalled || health == Health::Blocked) {
    fakes_.findings.count("sink stalled");
    return sync_at_ = fakes_.within(1000);
  }
  reach_destination();
  sync_at_.reset();
  if (const auto durable = persist(accepted_.size())) session_.receipts->durable_through(*durable);
  return std::nullopt;
}

// Some of what was on its way arrives, and nobody is told.
void FakeSink::close() noexcept {
  persist(fakes_.random.below(accepted_.size() + 1));
  accepted_.clear();
  is_in_transaction_ = false;
  sync_at_.reset();
  session_ = {};
}

std::optional<BatchId> FakeSink::persist(std::size_t records) {
  while (records > 0 && !accepted_[records - 1].may_commit) --records;
  std::optional<BatchId> durable;
  for (; records > 0; --records, accepted_.pop_front()) {
    const Record& record = accepted_.front();
    if (record.ends) {
      durable = record.ends;
      continue;
    }
    status_.contents = SinkStatus::Contents::NotEmpty;
    if (can_.stores_position && std::exchange(status_.epoch, session_.epoch) != session_.epoch)
      status_.position.reset();
    if (can_.stores_position && record.position) status_.position = record.position;
    if (record.op == Op::Begin || record.op == Op::Commit) continue;
    if (record.position) check_order(record, *record.position);
    apply(record);
  }
  return durable;
}

void FakeSink::check_order(const Record& record, Position position) {
  const std::size_t index = fakes_.database.index_of(position);
  const Database::Change& change = fakes_.database.log().at(index);
  const auto fail = [&](std::string_view what) {
    fakes_.findings.fail(fmt::format("{} got the change at {} {}", name_, position.text(), what));
  };
  const bool has_row = record.op == Op::Insert || record.op == Op::Update;
  if (change.position() != position || change.op != record.op || change.table != record.table ||
      (has_row && (change.key != record.key || change.row.version != record.version)))
    fail("altered");
  if (index < next_change_ && can_.stores_position) fail("twice");
  if (index < next_change_) fakes_.findings.count("change repeated");
  if (index > first_owed() && !is_mirror())
    fail("and lacks the one at " + fakes_.database.log()[first_owed()].position().text());
  next_change_ = std::max(next_change_, index + 1);
}

void FakeSink::apply(const Record& record) {
  Rows& rows = tables_[record.table];
  if (record.op == Op::Loaded) {
    status_.tables[record.table].mark = record.mark;
  } else if (record.op == Op::Truncate) {
    rows.clear();
  } else {
    const auto before = rows.extract(record.old_key);
    if (before && record.table == Database::kKeyless && can_.stores_position)
      fakes_.findings.fail(
          fmt::format("{} got row {}, which has no key, twice", name_, record.key));
    std::optional<std::size_t> big = record.big;
    if (!big && before && can_.stores_position) big = before.mapped().big;
    if (record.op != Op::Delete && (big || !is_mirror()))
      rows[record.key] = {record.version, big.value_or(0)};
  }
}

std::unique_ptr<TableCopy> FakeSink::read_back(const SinkContext& /*context*/,
                                               const SinkTable& table) const {
  return is_mirror() ? std::make_unique<HeldRows>(tables_[table.shape->id]) : nullptr;
}

}  // namespace tidemark::sim
