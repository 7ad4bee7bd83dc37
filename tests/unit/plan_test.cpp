#include <fcntl.h>

#include <utility>

#include "engine/plan/start_plan.h"
#include "state/state_store.h"
#include "unit/support.h"

namespace tidemark {
namespace {

using Contents = SinkStatus::Contents;
using postgres::Slot;

constexpr PlannedLoad kFirstLoad{0, 0, false};
constexpr PlannedLoad kReplacingLoad{0, 0, true};

class PlanTest : public testing::Test {
 protected:
  // As after a first run that made the slot at 500 and confirmed 700.
  void run_once(bool finish_loading = true) {
    StartPlan plan = plan_start(facts);
    plan.state.offered = Lsn{700};
    begin_loads(plan.state, facts, plan.loads, Lsn{500});
    if (finish_loading) finish_load(plan.state, facts, plan.loads, 0, Lsn{500});
    facts.state = plan.state;
    facts.slot = Slot{Lsn{700}};
    facts.publication_is_new = false;
    facts.sinks[0].status.epoch = plan.state.epoch;
    facts.fresh_id = "second";
  }

  State& state() { return facts.state.value(); }

  // A gap stops by default, and otherwise replaces everything under a new slot and epoch.
  void expect_gap(const std::string& explanation) {
    EXPECT_THAT(error_of<GapError>([&] { plan_start(facts); }),
                AllOf(HasSubstr(explanation), HasSubstr("on_gap")));
    facts.on_gap = OnGap::Reload;
    const StartPlan plan = plan_start(facts);
    EXPECT_EQ(plan.drop_slot, facts.slot.has_value());
    EXPECT_TRUE(plan.create_slot);
    EXPECT_EQ(plan.state.epoch, (Epoch{2, "second"}));
    EXPECT_EQ(plan.state.offered, std::nullopt);
    EXPECT_THAT(plan.loads, ElementsAre(kReplacingLoad));
    EXPECT_EQ(plan_routes(facts, plan, Lsn{40})[0].held, std::nullopt);
  }

  StartFacts facts{.server = {"system", 5},
                   .timeline = {1},
                   .wal_end = Lsn{1000},
                   .slot_name = "slot",
                   .publication = 42,
                   .publication_is_new = true,
                   .tables = {{{"public", "t"}, 10, 11}},
                   .sinks = {{"out", {.stores_position = true}, {"log", Contents::Empty}, {0}}},
                   .fresh_id = "first"};
};

TEST_F(PlanTest, AFirstStartMakesTheSlotAndLoadsWithoutATruncate) {
  const StartPlan plan = plan_start(facts);
  EXPECT_TRUE(plan.create_slot);
  EXPECT_FALSE(plan.drop_slot);
  EXPECT_THAT(plan.loads, ElementsAre(kFirstLoad));
  EXPECT_THAT(plan.warnings, IsEmpty());
}

TEST_F(PlanTest, ARestartChangesNothing) {
  run_once();
  const StartPlan plan = plan_start(facts);
  EXPECT_FALSE(plan.create_slot);
  EXPECT_THAT(plan.loads, IsEmpty());
  EXPECT_EQ(plan.state, state());
  EXPECT_EQ(plan_routes(facts, plan, {})[0].tables[0].skip_below, Lsn{500});
}

TEST_F(PlanTest, ASlotBehindWhatWasOfferedIsOnlyAReplay) {
  run_once();
  facts.slot = Slot{Lsn{600}};
  EXPECT_EQ(plan_start(facts).state, state());
}

TEST_F(PlanTest, APromotionBelowWhatWasSentIsAGapThoughItWasNeverOffered) {
  run_once();
  facts.timeline = {2, {{1, Lsn{800}}}};
  facts.sent_through = Lsn{800};
  EXPECT_FALSE(find_gap(facts));
  facts.sent_through = Lsn{801};
  expect_gap("lacks changes");
}

TEST_F(PlanTest, SoIsOneWhereNothingCanSayWhatASinkWasSent) {
  run_once();
  facts.timeline = {2, {{1, Lsn{800}}}};
  EXPECT_FALSE(find_gap(facts));
  facts.sinks[0].capabilities.stores_position = false;
  state().guarded = true;
  EXPECT_FALSE(find_gap(facts));
  state().guarded = false;
  expect_gap("may have seen");
}

TEST_F(PlanTest, ACrashWhileMakingTheSlotIsNoGap) {
  facts.state = plan_start(facts).state;
  facts.publication_is_new = false;
  EXPECT_TRUE(plan_start(facts).create_slot);

  facts.slot = Slot{Lsn{500}};
  const StartPlan plan = plan_start(facts);
  EXPECT_FALSE(plan.create_slot);
  EXPECT_EQ(plan.state.offered, Lsn{500});
  EXPECT_THAT(plan.loads, ElementsAre(kFirstLoad));
}

TEST_F(PlanTest, ASlotWithoutStateIsTakenOverAndReplacesWhatASinkMayHold) {
  facts.slot = Slot{Lsn{600}};
  facts.publication_is_new = false;
  const StartPlan plan = plan_start(facts);
  EXPECT_FALSE(plan.create_slot);
  EXPECT_EQ(plan.state.offered, Lsn{600});
  EXPECT_THAT(plan.loads, ElementsAre(kFirstLoad));
  for (const Contents contents : {Contents::Unknown, Contents::NotEmpty}) {
    facts.sinks[0].status.contents = contents;
    EXPECT_THAT(plan_start(facts).loads, ElementsAre(kReplacingLoad));
  }
}

TEST_F(PlanTest, ASlotWithoutStateOrPublicationIsAGap) {
  facts.slot = Slot{Lsn{600}};
  EXPECT_THAT(error_of<GapError>([&] { plan_start(facts); }), HasSubstr("younger"));
}

TEST_F(PlanTest, NewStateIgnoresThePositionThatAnEarlierPipelineLeft) {
  facts.sinks[0].status = {"log", Contents::NotEmpty, Epoch{4, "old"}, Position{Lsn{9000}}};
  const StartPlan plan = plan_start(facts);
  EXPECT_EQ(plan.state.epoch.number, 5);
  EXPECT_THAT(plan.loads, ElementsAre(kReplacingLoad));
  EXPECT_EQ(plan_routes(facts, plan, {})[0].held, std::nullopt);
}

TEST_F(PlanTest, AHalfDoneLoadStartsAgainWithATruncateWhateverTheMode) {
  run_once(false);
  for (const SnapshotMode mode : {SnapshotMode::Initial, SnapshotMode::Never}) {
    facts.snapshot = mode;
    const StartPlan plan = plan_start(facts);
    EXPECT_FALSE(plan.create_slot);
    EXPECT_THAT(plan.loads, ElementsAre(kReplacingLoad));
  }
}

TEST_F(PlanTest, AHalfDoneFirstLoadIntoASharedTableGoesOnFromItsPoint) {
  facts.sinks[0].keyed_tables = {0};
  run_once(false);
  EXPECT_THAT(plan_start(facts).loads, ElementsAre(kReplacingLoad));

  facts.sinks[0].status.tables[0].shared = true;
  const TableRoute route = plan_routes(facts, plan_start(facts), Lsn{900})[0].tables[0];
  EXPECT_TRUE(route.loaded);
  EXPECT_FALSE(route.replaced);
  EXPECT_EQ(route.skip_below, Lsn{500});
}

TEST_F(PlanTest, ASharedTableIsNotEmptiedForAReload) {
  facts.sinks[0].keyed_tables = {0};
  facts.sinks[0].status.tables[0].shared = true;
  run_once();
  facts.tables[0].oid = 99;
  EXPECT_THAT(error_of<StopError>([&] { plan_start(facts); }), HasSubstr("shared = false"));
}

TEST_F(PlanTest, NeverRecordsNoLoadSoInitialLoadsLater) {
  facts.snapshot = SnapshotMode::Never;
  EXPECT_THAT(plan_start(facts).loads, IsEmpty());
  run_once();
  EXPECT_THAT(plan_start(facts).loads, IsEmpty());
  facts.snapshot = SnapshotMode::Initial;
  EXPECT_THAT(plan_start(facts).loads, ElementsAre(kReplacingLoad));
}

TEST_F(PlanTest, StateWithoutASlotIsAGap) {
  run_once();
  facts.slot.reset();
  expect_gap("is gone");
}

TEST_F(PlanTest, AnInvalidatedSlotIsAGap) {
  run_once();
  facts.slot = Slot{Lsn{700}, true};
  expect_gap("invalidated");
}

TEST_F(PlanTest, ASlotBeyondWhatWasOfferedIsAGap) {
  run_once();
  facts.slot = Slot{Lsn{701}};
  expect_gap("recreated, or advanced by someone else");
}

TEST_F(PlanTest, AnotherSlotNameIsAGap) {
  run_once();
  facts.slot_name = "other";
  expect_gap("config now names other");
}

TEST_F(PlanTest, AnotherServerIsAGap) {
  run_once();
  facts.server.system_id = "other";
  expect_gap("another server");
}

TEST_F(PlanTest, AnotherDatabaseIsAGap) {
  run_once();
  facts.server.database = 6;
  expect_gap("another server or database");
}

TEST_F(PlanTest, WalThatEndsBelowWhatWasOfferedIsAGap) {
  run_once();
  facts.slot = Slot{Lsn{600}};
  facts.wal_end = Lsn{699};
  expect_gap("restored");
}

TEST_F(PlanTest, WalThatEndsBelowWhatASinkHoldsIsAGap) {
  run_once();
  facts.sinks[0].status.position = Position{Lsn{1008}};
  expect_gap("restored");
}

TEST_F(PlanTest, ATimelineIsAGapOnlyIfItForkedBeforeWhatWasSeen) {
  run_once();
  facts.timeline = {2, {{1, Lsn{700}}}};
  EXPECT_EQ(plan_start(facts).state.timeline, 2);
  facts.timeline = {2, {{1, Lsn{699}}}};
  expect_gap("timeline 2");
}

TEST_F(PlanTest, AReplacedPublicationIsAGap) {
  run_once();
  facts.publication = 43;
  expect_gap("publication");
}

TEST_F(PlanTest, AGapMetInTheStreamReloadsEvenUnderNever) {
  facts.snapshot = SnapshotMode::Never;
  run_once();
  facts.known_gap = "met in the stream";
  expect_gap("met in the stream");
}

TEST_F(PlanTest, OnlyAddedTablesAndSinksAreLoaded) {
  run_once();
  facts.tables.push_back({{"public", "u"}, 20});
  facts.sinks[0].tables.push_back(1);
  facts.sinks.push_back({"added", {}, {"id"}, {0}});
  EXPECT_THAT(plan_start(facts).loads,
              ElementsAre(PlannedLoad{0, 1, false}, PlannedLoad{1, 0, false}));
}

TEST_F(PlanTest, ATableThatLeftAndCameBackIsLoadedAgain) {
  run_once();
  facts.sinks[0].tables.clear();
  facts.state = plan_start(facts).state;
  facts.sinks[0].tables = {0};
  EXPECT_THAT(plan_start(facts).loads, ElementsAre(kReplacingLoad));
}

TEST_F(PlanTest, AReplacedOrRelistedTableIsLoadedAgain) {
  run_once();
  facts.tables[0].oid = 99;
  EXPECT_THAT(plan_start(facts).loads, ElementsAre(kReplacingLoad));
  facts.tables[0] = {{"public", "t"}, 10, 99};
  EXPECT_THAT(plan_start(facts).loads, ElementsAre(kReplacingLoad));
}

TEST_F(PlanTest, ANewDestinationIsLoaded) {
  run_once();
  facts.sinks[0].renames[0] = "t2";
  EXPECT_THAT(plan_start(facts).loads, ElementsAre(kReplacingLoad));
}

TEST_F(PlanTest, UnderNeverASinkThatMissedChangesIsWarnedAboutOnce) {
  facts.snapshot = SnapshotMode::Never;
  run_once();
  const std::vector<SinkFacts> sinks = std::exchange(facts.sinks, {});
  facts.state = plan_start(facts).state;
  facts.sinks = sinks;
  EXPECT_THAT(plan_start(facts).warnings, ElementsAre(HasSubstr("left out")));
  facts.state = plan_start(facts).state;
  EXPECT_THAT(plan_start(facts).warnings, IsEmpty());
}

TEST_F(PlanTest, ACopyThatABackfillEmptiedIsLoadedEvenUnderNever) {
  run_once();
  facts.snapshot = SnapshotMode::Never;
  facts.on_drift = OnDrift::Warn;
  ++facts.tables[0].listing;
  std::optional<Backfill>& backfill = table_record(state(), facts, 0, 0).backfill;
  backfill = Backfill{};
  EXPECT_THAT(plan_start(facts).loads, IsEmpty());
  backfill = Backfill{.has_truncated = true};
  EXPECT_THAT(plan_start(facts).loads, ElementsAre(kReplacingLoad));
}

TEST_F(PlanTest, ASinkThatLostDataIsLoadedAgainOnTheSameSlot) {
  run_once();
  state().sinks["out"].position = Position{Lsn{650}};
  facts.sinks[0].status.position = Position{Lsn{650}};
  EXPECT_THAT(plan_start(facts).loads, IsEmpty());

  facts.sinks[0].status.position = Position{Lsn{640}};
  EXPECT_THAT(plan_start(facts).loads, ElementsAre(kReplacingLoad));

  facts.sinks[0].status = {"new log", Contents::Empty};
  const StartPlan plan = plan_start(facts);
  EXPECT_FALSE(plan.create_slot);
  EXPECT_THAT(plan.loads, ElementsAre(kReplacingLoad));
  EXPECT_THAT(plan.warnings, ElementsAre(HasSubstr("lost data")));
}

// Released state files must keep opening, so this text never changes.
constexpr const char* kStateFormat1 = R"({"format": 1, "system_id": "system", "database": 5,
  "timeline": 1, "slot": "slot", "publication": 42, "epoch": {"number": 1, "id": "first"},
  "offered": "0/2BC", "sinks": [{"name": "out", "incarnation": "log", "position": "0/2B0:3",
  "tables": [{"schema": "public", "table": "t", "oid": 10, "listing": 11, "rename": "",
  "left_out": false, "load_due": false,
  "loaded_at": "0/1F4"}]}]})";

TEST_F(PlanTest, StateSurvivesTheStoreAndFormatOneOpens) {
  run_once();
  state().sinks["out"].position = Position{Lsn{688}, 3};
  const TemporaryDirectory directory;
  const Config config{.state_dir = directory.path()};
  const StateStore store{config};
  EXPECT_EQ(store.load(), std::nullopt);
  store.save(state());
  EXPECT_EQ(store.load(), state());
  replace_file(directory.path() / "state.json", kStateFormat1);
  EXPECT_EQ(store.load(), state());
}

TEST(StateStore, DamagedStateIsAnErrorAndNeverAbsent) {
  const TemporaryDirectory directory;
  const Config config{.state_dir = directory.path()};
  const StateStore store{config};
  const auto load = [&](const std::string& content) {
    File{directory.path() / "state.json", O_WRONLY | O_CREAT | O_TRUNC}.write_at(0, content);
    EXPECT_TRUE(store.load().has_value());
  };
  EXPECT_GT(rejected_mutations<StopError>(kStateFormat1, load), 2000);
  for (const std::string& content :
       {std::string{}, std::string{"null"}, std::string(100'000, '[')}) {
    EXPECT_THAT(error_of<StopError>([&] { load(content); }), HasSubstr("state.json is damaged"));
  }
  EXPECT_THAT(error_of<StopError>([&] { load(R"({"format": 2})"); }),
              HasSubstr("format version 2"));
}

}  // namespace
}  // namespace tidemark
