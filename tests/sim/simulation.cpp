#include "sim/simulation.h"

#include <fmt/core.h>

#include "os/log.h"
#include "sim/fake_source.h"
#include "sim/process.h"
#include "sim/referee.h"

namespace tidemark::sim {
namespace {

using namespace std::chrono_literals;
using Health = FakeSink::Health;

constexpr std::size_t kFaults = 14;
constexpr Duration kTimeToCatchUp = 90s;
// Its changes take more room than a tiny journal has.
constexpr std::size_t kHugeTransaction = 500;
constexpr std::size_t kMostSteps = 300'000;
constexpr std::size_t kMostRewinds = 6;

class Simulation {
 public:
  Simulation(std::uint64_t seed, Plant plant, Tally& tally)
      : random_{seed}, scenario_{random_, plant}, findings_{tally} {
    for (std::size_t i = 0; i < scenario_.sinks; ++i) {
      const bool is_mirror = random_.one_in(2);
      sinks_.push_back(std::make_shared<FakeSink>(
          fakes_, fmt::format("{}{}", is_mirror ? "mirror" : "log", i), is_mirror));
      referee_.watch(*sinks_.back());
      if (is_mirror && scenario_.has_tiny_budget && !scenario_.journal_can_hold())
        referee_.allow_letting_go(*sinks_.back());
    }
    database_.pins_nothing = scenario_.pins_nothing;
    items_.takes_change = [this] { return scheduler_.allows_effect(); };
    files_.skips_syncs = plant == Plant::ConfirmBeforeSync;
    files_.removes_too_much = plant == Plant::TrimPastCursor;
    if (plant == Plant::LetGoUnrecorded)
      items_.tamper = [this](std::string& text) { hide_letting_go(text); };
  }

  std::optional<std::string> run() {
    if (scenario_.pins_nothing) note("the source pins nothing");
    start();
    for (std::size_t i = 0; i < kFaults && !has_failed(); ++i) {
      pass(std::chrono::milliseconds{random_.below(random_.one_in(4) ? 7000 : 1200)});
      inject_fault();
    }
    if (!has_failed()) outlast_a_stuck_sink();
    if (!has_failed()) converge();
    scheduler_.freeze();
    return findings_.broken_promise;
  }

 private:
  [[nodiscard]] bool has_failed() const { return findings_.broken_promise.has_value(); }
  FakeSink& any_sink() { return *sinks_[random_.below(sinks_.size())]; }

  void note(const std::string& what) {
    log::debug("simulation at {}, log at {}, slot at {}: {}",
               duration_text(scheduler_.now().time_since_epoch() - 1h), database_.end().text(),
               database_.slot.value_or(Lsn{}).text(), what);
  }
  void note_fault(const std::string& kind) {
    note(kind);
    findings_.count(kind);
  }

  void hide_letting_go(std::string& text) const {
    constexpr std::string_view kLetGo = R"("cursor": null)";
    const std::size_t at = text.find(kLetGo);
    if (at != std::string::npos && referee_.state().released)
      text.replace(at, kLetGo.size(), R"("cursor":"0/1")");
  }

  Runner::Turn write(Instant /*now*/) {
    if (random_.one_in(2)) database_.reveal_one();
    if (scenario_.pins_nothing && random_.one_in(4)) purge_released_log();
    if (is_writing_ && random_.one_in(12)) database_.write_unrelated_log();
    if (is_writing_) database_.commit(random_.between(1, random_.one_in(8) ? 16 : 3));
    return {fakes_.within(random_.one_in(2) ? 400 : 10)};
  }

  void purge_released_log() {
    const Lsn released = database_.slot.value_or(Lsn{});
    if (released > database_.purged_below) findings_.count("log purged");
    database_.purged_below = std::max(database_.purged_below, released);
  }

  void after_step() {
    referee_.check();
    if (scheduler_.steps() > kMostSteps) findings_.fail("some task spins");
    if (has_failed()) scheduler_.freeze();
  }

  [[nodiscard]] std::shared_ptr<const Config> config() const {
    const auto config = std::make_shared<Config>(scenario_.config);
    for (const auto& sink : sinks_) {
      if (sink.get() != removed_) config->sinks.push_back({.name = sink->name(), .sink = sink});
    }
    return config;
  }

  void start() {
    process_.emplace(
        scheduler_, files_, items_,
        [this](const auto&, const auto&) { return make_fake_source(fakes_); }, config(),
        scenario_.touch_memory);
  }

  // A crash that comes meanwhile is followed by a restart.
  void pass(Duration duration) {
    scheduler_.run_for(duration);
    if (!process_ || has_failed()) return;
    if (scheduler_.is_frozen()) {
      restart_after_crash();
    } else if (process_->has_ended()) {
      findings_.fail("the engine has ended: " + process_->failure());
    }
  }

  void restart_after_crash() {
    note_fault("crash");
    process_.reset();
    scheduler_.thaw();
    if (random_.one_in(2)) {
      note_fault("power cut");
      disk_.power_cut(random_);
      items_.power_cut();
    }
    if (scenario_.config.state_table) {
      note_fault("takeover");
      disk_.lose_everything();
    } else if (scenario_.loses_journal && random_.one_in(2)) {
      note_fault("journal lost");
      disk_.lose_everything();
      referee_.note_lost_journal();
    }
    scheduler_.run_for(std::chrono::milliseconds{random_.below(1500)});
    start();
  }

  void stop_and_start() {
    if (!process_) return;
    note_fault("stop");
    process_->engine().stop();
    scheduler_.run_for(10s, [this] { return process_->has_ended(); });
    if (!scheduler_.is_frozen() && !process_->has_ended())
      findings_.fail("the engine does not stop");
    if (scheduler_.is_frozen()) return;
    process_.reset();
    start();
  }

  void set_removed(const FakeSink* sink) {
    if (std::exchange(removed_, sink) == sink || !process_) return;
    note_fault(sink != nullptr ? "sink removed" : "sink added back");
    process_->engine().reconfigure(config());
  }

  // The journal keeps a removed log's changes if it can, once the log has been started.
  void remove_or_add_sink() {
    const FakeSink& sink = any_sink();
    const auto record = referee_.state().sinks.find(sink.name());
    if (record == referee_.state().sinks.end()) return;
    const bool is_kept = !sink.is_mirror() && record->second.lane.epoch &&
                         scenario_.journal_can_hold() && !scenario_.loses_journal &&
                         !scenario_.drops_slot;
    if (removed_ == nullptr && !is_kept) referee_.allow_letting_go(sink);
    set_removed(removed_ == nullptr ? &sink : nullptr);
  }

  void set_health(FakeSink& sink, Health health) {
    constexpr std::array kNames{"well", "stalled", "blocked", "flaky", "down"};
    note(fmt::format("{} is {}", sink.name(), kNames.at(static_cast<std::size_t>(health))));
    sink.health = health;
  }

  // 0 for none.
  void set_disk_trouble(std::size_t kind) {
    if (kind != 0) note_fault("disk failed");
    disk_.fail_writes(kind == 1);
    disk_.fail_syncs(kind == 2);
    disk_.set_capacity(kind == 3 ? disk_.used() + 1 : 1024 * kGiB);
  }

  void inject_fault() {
    if (std::exchange(database_.is_down, false)) note("the source is back");
    switch (random_.below(13)) {
      case 0:
      case 1:
      case 2: scheduler_.crash_after(random_.below(60)); break;
      case 3:
      case 4:
      case 5: set_health(any_sink(), static_cast<Health>(random_.between(1, 4))); break;
      case 6:
      case 7: set_health(any_sink(), Health::Well); break;
      case 8:
        note_fault(scenario_.has_tiny_journal ? "transaction larger than the journal"
                                              : "large transaction");
        database_.commit(scenario_.has_tiny_journal ? kHugeTransaction : kHugeTransaction / 4);
        break;
      case 9: stop_and_start(); break;
      case 10:
        note_fault("source down");
        database_.is_down = true;
        break;
      default: inject_rare_fault();
    }
  }

  void inject_rare_fault() {
    if (scenario_.removes_sinks) remove_or_add_sink();
    if (scenario_.has_failing_disk) set_disk_trouble(random_.below(4));
    if (scenario_.drops_slot && referee_.state().released && random_.one_in(2)) {
      note_fault(scenario_.pins_nothing ? "needed log purged" : "slot dropped");
      if (scenario_.pins_nothing) {
        database_.purged_below = database_.end();
      } else {
        database_.slot.reset();
      }
      referee_.note_dropped_slot();
    }
  }

  // False if it does not come to hold in time.
  bool await(const Scheduler::Condition& condition) {
    const Instant deadline = scheduler_.now() + kTimeToCatchUp;
    while (!has_failed() && !condition() && scheduler_.now() < deadline) pass(1s);
    return condition();
  }

  // The writes go on throughout.
  void outlast_a_stuck_sink() {
    pass({});
    scheduler_.thaw();
    database_.is_down = false;
    set_disk_trouble(0);
    set_removed(nullptr);
    for (const auto& sink : sinks_) set_health(*sink, Health::Well);
    // Without a slot, nothing begins until some sink is ready.
    await([this] { return database_.slot.has_value(); });
    FakeSink& stuck = any_sink();
    set_health(stuck,
               std::array{Health::Stalled, Health::Blocked, Health::Down}.at(random_.below(3)));
    const std::size_t streams = findings_.tally["stream opened"];
    const Instant stuck_at = scheduler_.now();
    pass(6s);
    const Lsn goal = database_.end();
    for (const auto& sink : sinks_) {
      if (sink.get() != &stuck && !await([&] { return referee_.has_caught_up(*sink, goal); }))
        findings_.fail(fmt::format("{} is held up while {} is stuck", sink->name(), stuck.name()));
    }
    const auto budget = scenario_.config.source.wal_budget;
    const auto is_bounded = [&] {
      return database_.slot.value_or(Lsn{}).offset() + (2 * budget.value_or(0)) >= goal.offset();
    };
    if (budget && (stuck.is_mirror() || scenario_.journal_can_hold()) && !await(is_bounded))
      findings_.fail(
          fmt::format("the source keeps more than its budget while {} is stuck", stuck.name()));
    if (scenario_.pins_nothing && scenario_.journal_can_hold() &&
        !await([&] { return database_.slot >= goal; }))
      findings_.fail(
          fmt::format("the backlog of {} is left to a log that may be purged", stuck.name()));
    // A mirror that is let go opens again at once, and each return may reopen the stream.
    const bool may_keep_returning = std::ranges::any_of(sinks_, &FakeSink::is_mirror) && budget &&
                                    !scenario_.journal_can_hold();
    const auto allowed =
        kMostRewinds + static_cast<std::size_t>((scheduler_.now() - stuck_at) / 5s);
    if (!may_keep_returning && findings_.tally["stream opened"] > streams + allowed)
      findings_.fail(
          fmt::format("the source is read again and again while {} is stuck", stuck.name()));
    set_health(stuck, Health::Well);
    if (!await([&] { return referee_.has_caught_up(stuck, goal); }))
      findings_.fail(stuck.name() + " does not recover");
  }

  void converge() {
    note("the writes end");
    is_writing_ = false;
    database_.reveal_all();
    for (const auto& sink : sinks_) {
      if (!await([&] { return referee_.has_caught_up(*sink, database_.end()); }))
        findings_.fail(sink->name() + " does not catch up");
      if (const auto difference = sink->difference()) findings_.fail(*difference);
    }
    if (!await([this] { return database_.slot == database_.end(); }))
      findings_.fail("the end of the log is never confirmed");
  }

  Random random_;
  Scenario scenario_;
  Findings findings_;
  Scheduler scheduler_{random_, [this] { after_step(); }};
  Database database_{random_, scenario_.tables};
  SharedFakes fakes_{random_, scheduler_, database_, findings_};
  TornFiles disk_;
  ProcessFiles files_{disk_, scheduler_};
  MemoryItems items_;
  Referee referee_{fakes_, items_, disk_, files_};
  std::vector<std::shared_ptr<FakeSink>> sinks_;
  const FakeSink* removed_ = nullptr;
  bool is_writing_ = true;
  Wakeup writer_wakeup_;
  std::unique_ptr<Runner::Task> writer_ =
      scheduler_.start([this](Instant now) { return write(now); }, writer_wakeup_);
  std::optional<Process> process_;
};

}  // namespace

std::optional<std::string> simulate(std::uint64_t seed, Plant plant, Tally& tally) {
  return Simulation{seed, plant, tally}.run();
}

}  // namespace tidemark::sim
