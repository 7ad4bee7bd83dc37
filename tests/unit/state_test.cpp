#include <fmt/core.h>

#include "sim/memory_items.h"
#include "state/state_keeper.h"
#include "unit/format_1_states.h"
#include "unit/support.h"

namespace tidemark {
namespace {

using sim::MemoryItems;

TableName table_number(std::size_t number) { return {"public", fmt::format("t{}", number)}; }

State state_of(std::size_t tables) {
  State state{.source = R"({"format":1})", .epoch = {1, "first"}, .released = {{Lsn{700}, "1"}}};
  for (std::size_t i = 0; i < tables; ++i) state.sinks["out"].tables[table_number(i)] = {};
  return state;
}

State stored_in(const Items& items) { return read_state(items).value_or(StoredState{}).state; }

void replace(StateKeeper& keeper, const State& state) {
  keeper.edit([&](State& old) { old = state; });
  keeper.save();
}

void finish_copy(StateKeeper& keeper, std::size_t table, Lsn at) {
  keeper.edit_copy({"out", table_number(table)}, {1, "first"},
                   [&](CopyRecord& copy) { copy.copied_at = at; });
  keeper.save();
}

TEST(State, EveryFieldSurvivesAsAWholeAndAsChanges) {
  State state = state_of(3);
  state.former_epoch = {0, "former"};
  state.last_read = Checkpoint{Lsn{800}, "1 0/2BD 0/320"};
  state.outlives_failover = true;
  const State plain = state;
  SinkRecord& sink = state.sinks["out"];
  sink.lane = {"place",
               true,
               "log",
               Epoch{2, "own"},
               LaneRecord::Break::Gap,
               Lsn{600},
               Position{Lsn{590}, 3},
               Lsn{900},
               Lsn{400},
               Timestamp{Timestamp::duration{5}},
               true,
               LaneTrouble{"cause", "fix", "row"},
               {"skipped"}};
  const CopyJob job{
      "job", CopyJob::Placement::Snapshot, true, Removal::Truncate,      "id > 1", "keys",
      5,     CopyJob::Step::Sweep,         true, std::string{"=7\0", 3}, 9,        Lsn{500}};
  sink.tables[table_number(0)] = {{10, 11, "rename", "variant", "rules", "place"},
                                  job,
                                  Lsn{1},
                                  Position{Lsn{2}, 3},
                                  Lsn{4},
                                  Lsn{5},
                                  Drift{"why", Removal::InMirrors, true, true, false, {2}, true},
                                  "drift",
                                  true};
  sink.tables[table_number(1)].state = CopyRecord::LeftOut{true};

  MemoryItems items;
  EXPECT_FALSE(read_state(items));
  StateKeeper keeper{items, threads()};
  replace(keeper, plain);
  keeper.edit_sink("out", keeper.generation(), [&](SinkRecord& record) { record = sink; });
  keeper.save();
  EXPECT_TRUE(items.texts.contains("changes-1.json"));
  EXPECT_EQ(stored_in(items), state);
  keeper.save_whole();
  EXPECT_EQ(items.texts.size(), 1);
  EXPECT_EQ(stored_in(items), state);
}

TEST(State, ACrashBetweenAnyTwoWritesLeavesTheLastSaveOrTheOneUnderWay) {
  MemoryItems items;
  StateKeeper keeper{items, threads()};
  const auto in_memory = [&] { return keeper.read([](const State& state) { return state; }); };
  State saved;
  std::size_t crashes = 0;
  items.takes_change = [&] {
    MemoryItems left = items;
    EXPECT_THAT(stored_in(left), testing::AnyOf(saved, in_memory()));
    left.power_cut();
    EXPECT_THAT(stored_in(left), testing::AnyOf(saved, in_memory()));
    return ++crashes > 0;
  };
  replace(keeper, state_of(12));
  for (std::size_t i = 1; i < 40; ++i) {
    saved = in_memory();
    if (i % 3 == 0) {
      keeper.edit_lane("out", [&](LaneRecord& lane) { lane.cursor = Lsn{i}; });
      keeper.save();
    } else {
      finish_copy(keeper, i % 12, Lsn{i});
    }
    EXPECT_EQ(stored_in(items), in_memory());
  }
  EXPECT_GT(crashes, 50) << "the whole was written again, and its changes discarded";
}

TEST(State, ChangesOfAnEarlierWholeAreIgnoredAndWrittenOver) {
  MemoryItems items;
  StateKeeper first{items, threads()};
  replace(first, state_of(20));
  finish_copy(first, 0, Lsn{1});
  finish_copy(first, 1, Lsn{2});
  replace(first, state_of(20));
  items.power_cut();
  ASSERT_TRUE(items.texts.contains("changes-2.json"));
  State expected = state_of(20);
  EXPECT_EQ(stored_in(items), expected);

  StateKeeper second{items, threads()};
  finish_copy(second, 2, Lsn{3});
  expected.sinks["out"].tables[table_number(2)].copied_at = Lsn{3};
  EXPECT_EQ(stored_in(items), expected);
}

TEST(State, ASaveCostsNoMoreWithMoreTables) {
  const auto bytes_for_each_copy = [](std::size_t tables) {
    MemoryItems items;
    StateKeeper keeper{items, threads()};
    replace(keeper, state_of(tables));
    items.bytes_written = 0;
    for (std::size_t i = 0; i < tables; ++i) finish_copy(keeper, i, Lsn{500});
    return items.bytes_written / tables;
  };
  // Writing the whole again at most doubles what the changes cost.
  EXPECT_LT(bytes_for_each_copy(400), bytes_for_each_copy(20) * 2);
}

TEST(State, DamagedStateIsAnErrorAndNeverAbsent) {
  MemoryItems items;
  StateKeeper keeper{items, threads()};
  replace(keeper, state_of(1));
  const std::string format_2 = items.texts.at("state.json");
  const auto load = [&](const std::string& content) {
    items.texts["state.json"] = content;
    EXPECT_TRUE(read_state(items).has_value());
  };
  EXPECT_GT(rejected_mutations<StopError>(format_1::steady(), load), 2000);
  EXPECT_GT(rejected_mutations<StopError>(format_2, load), 2000);
  for (const std::string& content :
       {std::string{}, std::string{"null"}, std::string(100'000, '[')}) {
    EXPECT_THAT(error_of<StopError>([&] { load(content); }), HasSubstr("state.json is damaged"));
  }
  EXPECT_THAT(error_of<StopError>([&] { load(R"({"format": 3})"); }),
              HasSubstr("format version 3"));
}

}  // namespace
}  // namespace tidemark
