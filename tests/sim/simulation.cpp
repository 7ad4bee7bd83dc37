#include "sim/simulation.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "core/batcher.h"
#include "engine/plan/start_plan.h"
#include "sim/fake_sink.h"

namespace tidemark::sim {
namespace {

constexpr int kFaultySteps = 700;
constexpr int kStepsToConverge = 50'000;
constexpr std::size_t kMostQueued = 4;

// Everything that dies with the process.
struct Session {
  StartFacts facts;
  StartPlan plan;
  // Start-up and the load, one step at a time, so that a crash can come between any two.
  std::deque<std::function<void()>> steps;
  Lsn snapshot_point;
  std::array<Rows, kTables> snapshot;
  std::map<TableId, BatchId> loading;
  std::unique_ptr<Ledger> ledger;
  std::unique_ptr<Batcher> batcher;
  std::deque<Receipt> receipts;
  std::deque<Lsn> status_updates;
  std::size_t history_checked = 0;
};

class Simulation {
 public:
  Simulation(std::uint64_t seed, Plant plant, Tally& tally)
      : random_{seed}, plant_{plant}, tally_{tally} {
    limits_ = {.max_rows = random_.between(1, 12),
               .max_bytes = random_.between(200, 4000),
               .linger = std::chrono::milliseconds{random_.one_in(3) ? random_.below(80) : 0}};
    if (random_.one_in(3)) limits_.max_transactions = random_.between(1, 3);
    for (std::size_t i = random_.between(1, 3); i > 0; --i) {
      sinks_.emplace_back(sinks_.size(), random_.one_in(2));
      wanted_.push_back({0, 1});
    }
    stalled_until_.resize(sinks_.size());
    for (TableId id = 0; id < kTables; ++id) {
      const auto table = std::make_shared<Table>();
      table->id = id;
      table->name = {"public", fmt::format("t{}", id)};
      tables_.push_back(table);
    }
    crash_odds_ = random_.between(15, 300);
  }

  void run() {
    for (int step = 0; step < kFaultySteps; ++step) {
      disturb();
      work();
    }
    faulty_ = false;
    for (int step = 0; !converged(); ++step) {
      if (step == kStepsToConverge) {
        throw BrokenPromise{"the slot never reached the end of the WAL"};
      }
      work();
    }
    for (std::size_t sink = 0; sink < sinks_.size(); ++sink) {
      for (const TableId table : wanted_[sink]) {
        if (sinks_[sink].rows(table) != server_.tables()[table]) {
          throw BrokenPromise{fmt::format("sink {} differs from table {} at the end", sink, table)};
        }
      }
    }
  }

 private:
  [[nodiscard]] bool converged() const {
    return session_ && session_->batcher &&
           server_.slot().value_or(postgres::Slot{}).confirmed == server_.wal_end();
  }

  void disturb() {
    if (random_.one_in(14)) server_.commit_something(random_);
    if (random_.one_in(30)) server_.write_unpublished_wal(random_);
    if (random_.one_in(60)) server_.checkpoint();
    if (random_.one_in(100)) {
      stalled_until_[random_.below(sinks_.size())] = now_ + std::chrono::milliseconds{400};
    }
    if (!random_.one_in(crash_odds_)) return;
    crash();
    if (random_.one_in(4)) server_.restart();
    if (random_.one_in(4)) meddle();
  }

  // A sink that fails after writing ends the session just as a kill does, with its receipt unsent.
  void crash() {
    ++tally_.crashes;
    for (FakeSink& sink : sinks_) sink.crash(random_);
    session_.reset();
  }

  void meddle() {
    const std::size_t sink = random_.below(sinks_.size());
    const std::size_t kind = random_.below(8);
    switch (kind) {
      case 0: server_.drop_slot(); break;
      case 1: server_.create_slot(); break;
      case 2: server_.invalidate_slot(); break;
      case 3: server_.confirm(server_.wal_end()); break;
      case 4: sinks_[sink].lose_everything(); break;
      case 5: sinks_[sink].lose_latest_change(); break;
      default:
        const TableId table = random_.between(1, kTables - 1);
        if (wanted_[sink].erase(table) == 0) wanted_[sink].insert(table);
    }
    slot_was_meddled_with_ = slot_was_meddled_with_ || kind <= 3;
  }

  void work() {
    now_ += std::chrono::milliseconds{random_.below(10)};
    if (!session_) {
      plan();
    } else if (!session_->steps.empty() && has_room()) {
      const auto step = std::move(session_->steps.front());
      session_->steps.pop_front();
      step();
    } else if (session_->batcher) {
      read();
      report();
    }
    if (session_->ledger) run_sinks();
  }

  [[nodiscard]] bool has_room() const {
    return std::ranges::all_of(sinks_, [](const FakeSink& s) { return s.queued() < kMostQueued; });
  }

  void plan() {
    session_ = std::make_unique<Session>();
    StartFacts& facts = session_->facts;
    facts = {.state = stored_,
             .wal_end = server_.wal_end(),
             .slot = server_.slot(),
             .on_gap = OnGap::Reload,
             .fresh_id = std::to_string(random_.below(1'000'000))};
    for (const auto& table : tables_) facts.tables.push_back({table->name});
    for (std::size_t i = 0; i < sinks_.size(); ++i) {
      facts.sinks.push_back({std::to_string(i), sinks_[i].capabilities(), sinks_[i].status(),
                             std::vector<TableId>{wanted_[i].begin(), wanted_[i].end()}});
    }
    session_->plan = plan_start(facts);
    if (stored_ && stored_->epoch != session_->plan.state.epoch) {
      if (!slot_was_meddled_with_) throw BrokenPromise{"a gap was reported where there is none"};
      ++tally_.gaps;
    }
    schedule_start(*session_);
  }

  // The order that plan.h prescribes.
  void schedule_start(Session& s) {
    s.steps.emplace_back([&] {
      if (s.plan.drop_slot) server_.drop_slot();
    });
    s.steps.emplace_back([&] {
      stored_ = s.plan.state;
      if (s.plan.create_slot) slot_was_meddled_with_ = false;
    });
    s.steps.emplace_back([&] {
      if (s.plan.create_slot) server_.create_slot();
      s.snapshot_point = server_.wal_end();
      s.snapshot = server_.tables();
    });
    s.steps.emplace_back([&] {
      if (s.plan.create_slot) s.plan.state.offered = s.snapshot_point;
      stored_ = s.plan.state;
    });
    s.steps.emplace_back([&] {
      begin_loads(s.plan.state, s.facts, s.plan.loads, s.snapshot_point);
      stored_ = s.plan.state;
    });
    s.steps.emplace_back([&] { start_sinks(s); });
  }

  void start_sinks(Session& s) {
    s.ledger = std::make_unique<Ledger>(
        Lsn{}, sinks_.size(),
        plant_ == Plant::AckOnAccept ? AckPolicy::Accepted : AckPolicy::Durable);
    std::vector<Route> routes = plan_routes(s.facts, s.plan, s.snapshot_point);
    for (std::size_t i = 0; i < sinks_.size(); ++i) {
      if (const auto held = routes[i].held; held && held->commit_lsn >= s.plan.state.offered) {
        ++tally_.resumed_inside_transaction;
      }
      sinks_[i].start(s.plan.state.epoch, std::move(routes[i]));
    }
    std::set<TableId> tables;
    for (const PlannedLoad& load : s.plan.loads) {
      tables.insert(load.table);
      tally_.half_done_loads += loads_begun_.insert({load.sink, load.table}).second ? 0 : 1;
    }
    for (const TableId table : tables) {
      s.steps.emplace_back([&, table] { send_table(s, table); });
    }
    s.steps.emplace_back([&] { finish_loads(s); });
  }

  void send_table(Session& s, TableId table) {
    const auto send = [&](const Change& change) {
      auto batch = std::make_unique<Batch>();
      batch->enter({.commit_lsn = s.snapshot_point, .is_load = true});
      with_event(change, 0, [&](const Event& event) { batch->add(event); });
      s.loading[table] = s.ledger->track(std::nullopt);
      submit(s.loading[table], std::move(batch));
    };
    send({Op::Truncate, table});
    for (const auto& [key, value] : s.snapshot[table]) send({Op::Read, table, key, value});
  }

  void finish_loads(Session& s) {
    std::erase_if(s.loading, [&](const auto& entry) {
      const auto [table, last_batch] = entry;
      if (last_batch > s.ledger->delivered_through() && plant_ != Plant::RecordLoadBeforeDurable) {
        return false;
      }
      finish_load(s.plan.state, s.facts, s.plan.loads, table, s.snapshot_point);
      stored_ = s.plan.state;
      for (const PlannedLoad& load : s.plan.loads) {
        if (load.table != table) continue;
        loads_begun_.erase({load.sink, table});
        loaded_at_[{load.sink, table}] = s.snapshot_point;
      }
      return true;
    });
    if (!s.ledger->settled() || !s.loading.empty()) {
      s.steps.emplace_back([&] { finish_loads(s); });
      return;
    }
    s.batcher = std::make_unique<Batcher>(
        limits_, *s.ledger, [this](BatchId id, auto batch) { submit(id, std::move(batch)); });
    server_.start_replication();
    s.batcher->keepalive(server_.slot().value_or(postgres::Slot{}).confirmed);
  }

  void with_event(const Change& change, std::uint64_t seq,
                  const std::function<void(const Event&)>& use) const {
    const std::string key = std::to_string(change.key);
    const std::string value = std::to_string(change.value);
    const std::array row{Value{key}, Value{value}};
    use({.op = change.op, .table = tables_[change.table].get(), .seq = seq, .new_row = row});
  }

  void submit(BatchId id, std::unique_ptr<Batch> batch) {
    if (batch->rows() > limits_.max_rows ||
        batch->commits() > limits_.max_transactions.value_or(batch->commits())) {
      throw BrokenPromise{"a batch is over its limits"};
    }
    const std::shared_ptr<const Batch> shared = std::move(batch);
    for (FakeSink& sink : sinks_) sink.enqueue(id, shared);
  }

  void read() {
    using Kind = FakeServer::Frame::Kind;
    Batcher& batcher = *session_->batcher;
    for (auto count = random_.below(5); count > 0 && has_room(); --count) {
      const FakeServer::Frame frame = server_.next_frame(random_);
      switch (frame.kind) {
        case Kind::Begin: batcher.begin({frame.transaction->commit_lsn, Xid{1}}); break;
        case Kind::Commit: batcher.commit(frame.transaction->end_lsn); break;
        case Kind::Keepalive: batcher.keepalive(frame.position); break;
        case Kind::Change:
          with_event(frame.transaction->changes[frame.change], frame.change + 1,
                     [&](const Event& event) { batcher.add(event, now_); });
      }
    }
    if (std::ranges::all_of(sinks_, &FakeSink::idle)) batcher.offer(now_);
  }

  void run_sinks() {
    Session& s = *session_;
    for (std::size_t i = 0; i < sinks_.size(); ++i) {
      if (now_ < stalled_until_[i]) continue;
      if (const auto receipt = sinks_[i].accept()) s.receipts.push_back(*receipt);
      if (random_.one_in(2)) continue;
      if (const auto receipt = sinks_[i].make_durable(random_)) s.receipts.push_back(*receipt);
    }
    for (; !s.receipts.empty() && !random_.one_in(8); s.receipts.pop_front()) {
      std::swap(s.receipts.front(), s.receipts[random_.below(s.receipts.size())]);
      s.ledger->record(s.receipts.front());
    }
  }

  void report() {
    Session& s = *session_;
    const Lsn flush =
        plant_ == Plant::AckOnReceive ? s.batcher->received() : s.batcher->confirmable();
    check_safe_to_confirm(flush);
    if (random_.one_in(4)) {
      if (plant_ == Plant::OfferBeforeRecording) stored_ = s.plan.state;
      s.plan.state.offered = std::max(s.plan.state.offered, std::optional{flush});
      for (std::size_t i = 0; i < sinks_.size(); ++i) {
        s.plan.state.sinks[std::to_string(i)].position = sinks_[i].position();
      }
      if (plant_ != Plant::OfferBeforeRecording) stored_ = s.plan.state;
      s.status_updates.push_back(flush);
    }
    if (s.status_updates.empty() || random_.one_in(2)) return;
    if (!faulty_ || !random_.one_in(3)) {
      server_.confirm(s.status_updates.front());
      ++tally_.confirmations;
    }
    s.status_updates.pop_front();
  }

  // The first promise: whatever the server may forget is durable in every sink.
  void check_safe_to_confirm(Lsn flush) {
    if (!server_.announced(flush)) {
      throw BrokenPromise{
          fmt::format("{} is neither a commit's end nor a keepalive", flush.text())};
    }
    const std::vector<Committed>& history = server_.history();
    for (std::size_t& next = session_->history_checked;
         next < history.size() && history[next].commit_lsn < flush; ++next) {
      const Committed& transaction = history[next];
      for (std::size_t i = 0; i < transaction.changes.size(); ++i) {
        check_held_everywhere(transaction.changes[i].table,
                              Position::change(transaction.commit_lsn, i + 1));
      }
    }
  }

  void check_held_everywhere(TableId table, Position position) {
    for (std::size_t sink = 0; sink < sinks_.size(); ++sink) {
      if (!wanted_[sink].contains(table) || position.commit_lsn < loaded_at_[{sink, table}]) {
        continue;
      }
      if (!sinks_[sink].holds(position)) {
        throw BrokenPromise{fmt::format("early ack: sink {} lacks {}", sink, position.text())};
      }
    }
  }

  Random random_;
  Plant plant_;
  Tally& tally_;
  BatchLimits limits_;
  std::size_t crash_odds_ = 1;
  bool faulty_ = true;
  Instant now_;

  FakeServer server_;
  std::vector<std::shared_ptr<const Table>> tables_;
  std::vector<FakeSink> sinks_;
  std::vector<std::set<TableId>> wanted_;
  std::vector<Instant> stalled_until_;
  std::optional<State> stored_;
  std::unique_ptr<Session> session_;

  // What the checks know, apart from the code under test.
  bool slot_was_meddled_with_ = false;
  std::set<std::pair<std::size_t, TableId>> loads_begun_;
  std::map<std::pair<std::size_t, TableId>, Lsn> loaded_at_;
};

}  // namespace

void simulate(std::uint64_t seed, Plant plant, Tally& tally) {
  Simulation{seed, plant, tally}.run();
}

}  // namespace tidemark::sim
