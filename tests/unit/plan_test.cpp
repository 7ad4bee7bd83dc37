#include <fmt/core.h>

#include <array>
#include <utility>

#include "engine/plan/lane_plan.h"
#include "sim/memory_items.h"
#include "sim/plain_survey.h"
#include "sinks/sink.h"
#include "sources/postgres/stream_record.h"
#include "state/state_keeper.h"
#include "unit/format_1_states.h"
#include "unit/support.h"

namespace tidemark {
namespace {

using Contents = SinkStatus::Contents;

class PlannedSink final : public Sink {
 public:
  explicit PlannedSink(std::string place) : place_{std::move(place)} {}

  SinkCapabilities can{.stores_position = true};
  SinkStatus status{"log", Contents::Empty};

  [[nodiscard]] std::string destination() const override { return place_; }
  [[nodiscard]] SinkCapabilities capabilities() const override { return can; }
  SinkStatus open(const SinkContext& /*context*/) override { return status; }
  void start(const SinkSession& /*session*/) override {}
  void write(Delivery /*delivery*/) override {}
  std::optional<Instant> advance() override { return std::nullopt; }
  void close() noexcept override {}

 private:
  std::string place_;
};

class PlanTest : public testing::Test {
 protected:
  PlanTest() {
    survey.record = "{}";
    survey.end = survey.shared_history = Lsn{1000};
    add_table("t", 10);
    config.sinks.push_back({.name = "out", .sink = out});
  }

  void add_table(const std::string& name, Oid relation) {
    const auto shape = sample_table(survey.tables.size());
    shape->name.table = name;
    shape->relation = relation;
    survey.tables.push_back({.shape = shape, .listing = 11, .key = {0}});
  }
  void replace_table() {
    survey.tables.clear();
    add_table("t", 99);
  }

  // As capture and then each lane plan. A stream that must begin does so at 500.
  void start() {
    const std::string id = std::exchange(fresh_id, "second");
    warnings = plan_start({config, config.sinks, survey, gap, true, {}, id}, state).warnings;
    if (std::exchange(gap, std::nullopt) || !survey.kept_from) {
      survey.kept_from = {Lsn{500}};
      enter_stream({Lsn{500}}, state);
    }
    for (const SinkConfig& sink : config.sinks) {
      SinkRecord& record = state.sinks.at(sink.name);
      const PlanNews news =
          plan_lane(lane_facts(config, survey, sink, sink.sink->open({}), state), record);
      warnings.insert(warnings.end(), news.warnings.begin(), news.warnings.end());
      if (!record.lane.cursor) record.lane.cursor = Lsn{700};
    }
  }

  // A first run that has released 700, and whose load has sent some rows or all.
  void run_once(bool finishes_loading = true) {
    start();
    state.released = survey.kept_from = {Lsn{700}};
    lane().cursor = Lsn{700};
    out->status.epoch = lane().epoch;
    CopyJob* const load = copy().job();
    if (load == nullptr) return;
    load->removal = Removal::Truncate;
    if (finishes_loading)
      copy() = {.identity = copy().identity, .copied_at = Lsn{500}, .skip_below = Lsn{500}};
  }

  void open_format_1(const std::string& text) {
    sim::MemoryItems items;
    items.texts["state.json"] = text;
    state = read_state(items).value_or(StoredState{}).state;
    survey.record = state.source;
    survey.kept_from = {Lsn{700}, "1"};
    out->status = {"log", Contents::NotEmpty, Epoch{1, "first"}, Position{Lsn{688}, 3}};
  }

  // Starts, and says which jobs there then are.
  std::string jobs() {
    start();
    constexpr std::array kRemovals{"", " and sweep", " and sweep", " after a truncate"};
    std::string text;
    for (const auto& [sink, record] : state.sinks) {
      for (const auto& [table, entry] : record.tables) {
        const CopyJob* const job = entry.job();
        if (job == nullptr) continue;
        const bool resumes = job->point != Lsn{};
        text += fmt::format(
            "{}{}.{}: {}{}", text.empty() ? "" : "; ", sink, table.table,
            job->is_load() ? "load" : "backfill",
            resumes ? " resumed" : kRemovals.at(static_cast<std::size_t>(job->removal)));
      }
    }
    return text;
  }

  LaneRecord& lane() { return state.sinks.at("out").lane; }
  CopyRecord& copy() { return state.sinks.at("out").tables.at({"public", "t"}); }
  std::optional<Position> held() { return held_position(out->can, out->status, lane()); }

  std::shared_ptr<PlannedSink> out = std::make_shared<PlannedSink>("out");
  Config config;
  sim::PlainSurvey survey;
  std::optional<std::string> gap;
  State state;
  std::string fresh_id = "first";
  std::vector<std::string> warnings;
};

constexpr const char* kFirstLoad = "out.t: load";
constexpr const char* kReplacingLoad = "out.t: load after a truncate";
constexpr const char* kResumedLoad = "out.t: load resumed";
constexpr const char* kInPlace = "out.t: backfill and sweep";

TEST_F(PlanTest, AFirstStartLoadsWithoutATruncate) {
  EXPECT_EQ(jobs(), kFirstLoad);
  EXPECT_THAT(warnings, IsEmpty());
  EXPECT_EQ(lane().cursor, Lsn{500});
}

TEST_F(PlanTest, ARestartChangesNothingEvenIfTheSlotIsBehind) {
  run_once();
  const State before = state;
  for (const Lsn kept : {Lsn{700}, Lsn{600}}) {
    survey.kept_from = {kept};
    start();
    EXPECT_EQ(state, before);
  }
}

TEST_F(PlanTest, ASlotFoundAfterACrashWhileMakingItIsOurs) {
  plan_start({config, config.sinks, survey, gap, true, {}, "first"}, state);
  survey.kept_from = {Lsn{500}};
  out->status.contents = Contents::Unknown;
  EXPECT_EQ(jobs(), kFirstLoad);
  EXPECT_EQ(state.released, survey.kept_from);
  EXPECT_EQ(state.epoch, (Epoch{1, "first"}));
}

TEST_F(PlanTest, ASlotWithoutStateIsTakenOverAndReplacesWhatASinkMayHold) {
  survey.kept_from = {Lsn{600}};
  EXPECT_EQ(jobs(), kFirstLoad);
  EXPECT_EQ(state.released, survey.kept_from);
  for (const Contents contents : {Contents::Unknown, Contents::NotEmpty}) {
    state = {};
    out->status.contents = contents;
    EXPECT_EQ(jobs(), kReplacingLoad);
  }
}

TEST_F(PlanTest, NewStateIgnoresThePositionThatAnEarlierPipelineLeft) {
  out->status = {"log", Contents::NotEmpty, Epoch{4, "old"}, Position{Lsn{9000}}};
  EXPECT_EQ(jobs(), kReplacingLoad);
  EXPECT_EQ(lane().epoch, (Epoch{5, "first"}));
  EXPECT_EQ(held(), std::nullopt);
}

TEST_F(PlanTest, AHalfDoneLoadStartsAgainWithATruncateWhateverTheMode) {
  run_once(false);
  for (const SnapshotMode mode : {SnapshotMode::Initial, SnapshotMode::Never}) {
    config.source.snapshot = mode;
    EXPECT_EQ(jobs(), kReplacingLoad);
  }
}

TEST_F(PlanTest, AHalfDoneFirstLoadIntoASharedTableGoesOnFromItsPoint) {
  run_once(false);
  copy().job()->point = Lsn{500};
  out->status.tables[0].shared = true;
  EXPECT_EQ(jobs(), kResumedLoad);
  out->status.tables[0].shared = false;
  EXPECT_EQ(jobs(), kReplacingLoad);
}

TEST_F(PlanTest, ASharedTableIsNotEmptiedForAReload) {
  out->status.tables[0].shared = true;
  run_once();
  replace_table();
  EXPECT_THAT(error_of<StopError>([&] { start(); }), HasSubstr("shared = false"));
}

TEST_F(PlanTest, NeverRecordsNoLoadSoInitialLoadsLater) {
  config.source.snapshot = SnapshotMode::Never;
  run_once();
  EXPECT_EQ(jobs(), "");
  config.source.snapshot = SnapshotMode::Initial;
  EXPECT_EQ(jobs(), kReplacingLoad);
}

TEST_F(PlanTest, AGapReloadsALogInANewEpochEvenUnderNever) {
  config.source.snapshot = SnapshotMode::Never;
  run_once();
  out->status.position = Position{Lsn{650}};
  gap = "met in the stream";
  EXPECT_EQ(jobs(), kReplacingLoad);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("met in the stream")));
  EXPECT_EQ(lane().epoch, (Epoch{2, "second"}));
  EXPECT_EQ(held(), std::nullopt);
}

TEST_F(PlanTest, ASinkThatHoldsMoreThanTheSourcesHistoryIsAGap) {
  run_once();
  out->status.position = Position{Lsn{1008}};
  EXPECT_THAT(error_of<GapError>([&] { start(); }), HasSubstr("restored"));
}

TEST_F(PlanTest, OnlyAddedTablesAndSinksAreCopied) {
  run_once();
  add_table("u", 20);
  const auto added = std::make_shared<PlannedSink>("other");
  added->status.incarnation = "other log";
  config.sinks.push_back({.name = "added", .sink = added});
  EXPECT_EQ(jobs(), "added.t: backfill; added.u: backfill; out.u: backfill");
}

TEST_F(PlanTest, ALogIsLoadedAgainForATableThatIsNotTheOneItHadAndKeepsItsPlace) {
  run_once();
  const State before = state;
  ++survey.tables[0].listing;
  EXPECT_EQ(jobs(), kReplacingLoad);
  state = before;
  replace_table();
  EXPECT_EQ(jobs(), kReplacingLoad);
  EXPECT_EQ(lane(), before.sinks.at("out").lane);
}

TEST_F(PlanTest, ATableThatLeftAndCameBackIsLoadedAgain) {
  run_once();
  const auto tables = std::exchange(survey.tables, {});
  start();
  survey.tables = tables;
  EXPECT_EQ(jobs(), kReplacingLoad);
}

TEST_F(PlanTest, AMirrorIsMendedInPlaceUnlessItsDestinationIsNew) {
  out->can.mirrors_tables = true;
  run_once();
  const State before = state;
  lane().cursor.reset();
  EXPECT_EQ(jobs(), kInPlace) << "let go";
  state = before;
  gap = "gone";
  EXPECT_EQ(jobs(), kInPlace) << "after a gap";
  state = before;
  replace_table();
  EXPECT_EQ(jobs(), kInPlace) << "replaced";
  state = before;
  config.sinks[0].rename[{"public", "t"}] = "t2";
  EXPECT_EQ(jobs(), kReplacingLoad);
}

TEST_F(PlanTest, RowsAreRemovedOnlyIfTheSinksOwnKeyHasNewValues) {
  const auto give_v_number = [this](int number) {
    const auto shape = std::make_shared<Table>(*survey.tables[0].shape);
    shape->logs_whole_rows = true;
    shape->columns[1].number = number;
    survey.tables[0].shape = shape;
  };
  out->can.mirrors_tables = true;
  config.sinks[0].shape = {ShapeRule{.key = {NamePattern{"v"}}}};
  give_v_number(2);
  run_once();
  const State before = state;
  survey.tables[0].drift = Drift{.reason = "has new values", .rewritten = {3}};
  EXPECT_EQ(jobs(), "out.t: backfill");
  state = before;
  survey.tables[0].drift = Drift{.reason = "has new values", .rewritten = {2}};
  EXPECT_EQ(jobs(), kInPlace);
  state = before;
  survey.tables[0].drift.reset();
  give_v_number(4);
  EXPECT_EQ(jobs(), kInPlace) << "another column has the name";
}

TEST_F(PlanTest, ADoubtThatCannotBeMendedInPlaceMakesAMirrorWrongOnlyIfItMustBeChecked) {
  out->can.mirrors_tables = true;
  run_once();
  const State before = state;
  for (const auto obstacle : {&TableStatus::shared, &TableStatus::needs_order}) {
    for (const bool must_be_checked : {false, true}) {
      state = before;
      out->status.tables[0] = {};
      out->status.tables[0].*obstacle = true;
      survey.tables[0].drift = Drift{.reason = "is doubted",
                                     .removal = Removal::InMirrors,
                                     .only_mirrors = true,
                                     .uncertain = true,
                                     .must_be_checked = must_be_checked};
      EXPECT_EQ(jobs(), "");
      EXPECT_EQ(copy().drift.starts_with("is doubted"), must_be_checked);
    }
  }
}

TEST_F(PlanTest, ADoubtAboutValuesAloneIsMendedInASharedTable) {
  out->can.mirrors_tables = true;
  run_once();
  out->status.tables[0].shared = true;
  survey.tables[0].drift = Drift{.reason = "is doubted", .only_mirrors = true, .uncertain = true};
  EXPECT_EQ(jobs(), "out.t: backfill");
}

TEST_F(PlanTest, ALogThatLeftTheConfigKeepsItsCursor) {
  run_once();
  const std::vector<SinkConfig> sinks = std::exchange(config.sinks, {});
  start();
  EXPECT_EQ(lane().cursor, Lsn{700});
  config.sinks = sinks;
  EXPECT_EQ(jobs(), "");
}

TEST_F(PlanTest, UnderNeverASinkThatMissedChangesIsWarnedAboutOnce) {
  config.source.snapshot = SnapshotMode::Never;
  run_once();
  lane().cursor.reset();
  start();
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("has missed changes")));
  start();
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(PlanTest, ACopyThatABackfillEmptiedIsLoadedEvenUnderNever) {
  run_once();
  const State before = state;
  config.source.snapshot = SnapshotMode::Never;
  config.source.on_drift = OnDrift::Warn;
  ++survey.tables[0].listing;
  copy().state = CopyJob{};
  EXPECT_EQ(jobs(), "");
  state = before;
  copy().state = CopyJob{.has_truncated = true};
  EXPECT_EQ(jobs(), kReplacingLoad);
}

TEST_F(PlanTest, ASinkThatLostDataIsLoadedAgainInTheSameEpoch) {
  run_once();
  lane().position = out->status.position = Position{Lsn{650}};
  EXPECT_EQ(jobs(), "");
  const State before = state;
  out->status.position = Position{Lsn{640}};
  EXPECT_EQ(jobs(), kReplacingLoad);

  state = before;
  out->status = {"new log", Contents::Empty};
  EXPECT_EQ(jobs(), kReplacingLoad);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("lost data")));
  EXPECT_EQ(state.epoch, before.epoch);
}

class Format1Test : public PlanTest, public testing::WithParamInterface<bool> {
 protected:
  Format1Test() { out->can.mirrors_tables = GetParam(); }

  void TearDown() override {
    EXPECT_THAT(warnings, IsEmpty());
    EXPECT_EQ(lane().cursor, Lsn{700});
    EXPECT_EQ(held(), out->status.position);
  }
};

TEST_P(Format1Test, ASteadyStateGoesOn) {
  open_format_1(format_1::steady());
  const auto record = postgres::StreamRecord::of({state.source}).value_or(postgres::StreamRecord{});
  EXPECT_EQ(record.server, (postgres::ServerIdentity{"system", 5}));
  EXPECT_EQ(record.slot, "slot");
  EXPECT_EQ(state.released, postgres::checkpoint_on(1, Lsn{700}));
  EXPECT_EQ(jobs(), "");
  EXPECT_EQ(copy().skip_below, Lsn{500});
}

TEST_P(Format1Test, ALoadGoesOnWithThePagesThatAreLeft) {
  open_format_1(format_1::mid_load());
  ASSERT_EQ(jobs(), kResumedLoad);
  EXPECT_EQ(copy().job()->cursor, "10 12 0 64 128 192");
  EXPECT_EQ(copy().job()->point, Lsn{500});
}

TEST_P(Format1Test, ABackfillGoesOnFromItsKey) {
  open_format_1(format_1::mid_backfill());
  ASSERT_EQ(jobs(), kInPlace);
  EXPECT_EQ(copy().job()->cursor, (std::string{"=77\0", 4}));
  EXPECT_EQ(copy().job()->step, CopyJob::Step::Rows);
  EXPECT_EQ(copy().skip_below, Lsn{600});
}

INSTANTIATE_TEST_SUITE_P(InALogAndAMirror, Format1Test, testing::Bool());

}  // namespace
}  // namespace tidemark
