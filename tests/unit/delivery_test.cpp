#include <array>
#include <set>

#include "core/batcher.h"
#include "core/retry_policy.h"
#include "core/selector.h"
#include "unit/support.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

class BatcherTest : public testing::Test {
 protected:
  Batcher make(BatchLimits limits = {}) {
    return {limits, start_at, [this](std::unique_ptr<Batch> batch, Cursor through) {
              if (batch) batches.push_back(std::move(batch));
              boundaries.push_back(through.boundary);
            }};
  }

  void add(Batcher& batcher, int rows, const std::string& text = "v") {
    const std::array row{Value{"1"}, Value{text}};
    for (int i = 1; i <= rows; ++i) {
      batcher.add({.op = Op::Insert,
                   .table = table.get(),
                   .seq = static_cast<std::uint64_t>(i),
                   .new_row = row},
                  start);
    }
  }

  void transaction(Batcher& batcher, std::uint64_t commit_lsn, int rows) {
    batcher.begin({Lsn{commit_lsn}, Xid{7}});
    add(batcher, rows);
    batcher.commit(Lsn{commit_lsn + 8});
  }

  [[nodiscard]] std::vector<std::size_t> sizes() const {
    std::vector<std::size_t> rows;
    rows.reserve(batches.size());
    for (const auto& batch : batches) rows.push_back(batch->rows());
    return rows;
  }

  std::vector<std::string> selected(Route route) {
    Selector selector{std::move(route)};
    std::vector<std::string> events;
    for (const auto& batch : batches) {
      for (const Event& event : selector.select(*batch)) {
        events.push_back(std::string{op_name(event.op)} + std::to_string(event.seq));
      }
    }
    return events;
  }

  Cursor start_at = Cursor::at(Lsn{100});
  // What may be confirmed once each output is durable.
  std::vector<Lsn> boundaries;
  std::vector<std::unique_ptr<Batch>> batches;
  std::shared_ptr<const Table> table = sample_table();
  Instant start;
};

TEST_F(BatcherTest, SplitsABigTransactionAndConfirmsOnlyItsEnd) {
  Batcher batcher = make({.max_rows = 4});
  transaction(batcher, 200, 12);
  EXPECT_THAT(sizes(), ElementsAre(4, 4, 4));
  EXPECT_THAT(boundaries, ElementsAre(Lsn{100}, Lsn{100}, Lsn{208}));
}

TEST_F(BatcherTest, DropsWhatASourceRepeatsFromBeforeItsStart) {
  start_at.after = Position::change(Lsn{200}, 2);
  Batcher batcher = make();
  transaction(batcher, 150, 2);
  transaction(batcher, 200, 3);
  batcher.flush();
  EXPECT_THAT(sizes(), ElementsAre(1));
  EXPECT_THAT(boundaries, ElementsAre(Lsn{208}));
}

TEST_F(BatcherTest, JoinsSmallTransactionsUpToTheLimit) {
  Batcher batcher = make({.max_transactions = 3});
  for (std::uint64_t i = 0; i < 7; ++i) transaction(batcher, 200 + (i * 10), 2);
  EXPECT_THAT(sizes(), ElementsAre(6, 6));
  batcher.offer(start);
  EXPECT_THAT(sizes(), ElementsAre(6, 6, 2));
}

TEST_F(BatcherTest, BoundsABatchByBytesPlusOneRow) {
  Batcher batcher = make({.max_bytes = 10'000});
  batcher.begin({Lsn{200}, Xid{7}});
  add(batcher, 7, std::string(4000, 'x'));
  batcher.flush();
  EXPECT_THAT(sizes(), ElementsAre(3, 3, 1));
  EXPECT_EQ(batches[1]->events()[2].new_row[1].text(), std::string(4000, 'x'));
}

TEST_F(BatcherTest, LingersFromTheOldestEvent) {
  Batcher batcher = make({.linger = 50ms});
  transaction(batcher, 200, 1);
  const Instant first = start;
  start += 40ms;
  transaction(batcher, 300, 1);
  batcher.offer(first + 49ms);
  EXPECT_THAT(sizes(), IsEmpty());
  batcher.offer(first + 50ms);
  EXPECT_THAT(sizes(), ElementsAre(2));
}

TEST_F(BatcherTest, LetsAnIdleSinkWaitForACommitThatIsOnItsWay) {
  Batcher batcher = make();
  batcher.begin({Lsn{200}, Xid{7}});
  add(batcher, 1);
  batcher.offer(start);
  add(batcher, 2);  // The first of these is the one that it has.
  batcher.commit(Lsn{208});
  EXPECT_THAT(sizes(), ElementsAre(2));
}

TEST_F(BatcherTest, ConfirmsAKeepaliveOnlyWithNothingUndelivered) {
  Batcher batcher = make();
  batcher.keepalive(Lsn{150});
  batcher.flush();
  EXPECT_THAT(boundaries, ElementsAre(Lsn{150}));

  batcher.begin({Lsn{200}, Xid{7}});
  batcher.keepalive(Lsn{900});
  EXPECT_EQ(batcher.received(), Lsn{150}) << "a Begin awaits its Commit";
  add(batcher, 1);
  batcher.commit(Lsn{208});
  batcher.keepalive(Lsn{300});
  EXPECT_THAT(boundaries, ElementsAre(Lsn{150})) << "the batch is still open";
  batcher.flush();
  EXPECT_THAT(sizes(), ElementsAre(1));
  EXPECT_THAT(boundaries, ElementsAre(Lsn{150}, Lsn{300}));
}

TEST_F(BatcherTest, PassesTransactionsThatHoldNothingForUs) {
  Batcher batcher = make();
  transaction(batcher, 200, 0);
  batcher.flush();
  EXPECT_THAT(sizes(), IsEmpty());
  EXPECT_THAT(boundaries, ElementsAre(Lsn{208}));
}

TEST_F(BatcherTest, SelectorSkipsStrictlyBelowTheSnapshotPoint) {
  Batcher batcher = make({.max_rows = 1});
  transaction(batcher, 192, 1);
  transaction(batcher, 200, 2);
  EXPECT_THAT(selected({.tables = {{.streamed = true, .skip_below = Lsn{200}}}}),
              ElementsAre("begin0", "insert1", "insert2", "commit0"));
  EXPECT_THAT(selected({.tables = {{.streamed = false}}}), IsEmpty());
}

TEST_F(BatcherTest, SelectorResumesAfterTheHeldPosition) {
  Batcher batcher = make({.max_rows = 1});
  transaction(batcher, 200, 3);
  const Position held = Position::change(Lsn{200}, 2);
  EXPECT_THAT(selected({.tables = {{.streamed = true}}, .held = held}),
              ElementsAre("insert3", "commit0"));
  EXPECT_THAT(selected({.tables = {{.streamed = true, .skip_below = Lsn{500}}}, .held = held}),
              ElementsAre("commit0"));
  EXPECT_THAT(selected({.tables = {{.streamed = true}}, .held = Position::commit_of(Lsn{200})}),
              IsEmpty());
}

TEST(Position, PutsALoneMessageBeforeTheTransactionThatSharesItsLsn) {
  EXPECT_LT(Position::change(Lsn{8}, 0), Position::begin_of(Lsn{8}));
  EXPECT_LT(Position::begin_of(Lsn{8}), Position::change(Lsn{8}, 1));
  EXPECT_LT(Position::commit_of(Lsn{8}), Position::change(Lsn{9}, 0));
}

TEST(RetryPolicy, BacksOffExponentiallyWithFullJitter) {
  std::array<std::set<Duration>, 6> waits;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    RetryPolicy policy{{100ms, 1s, std::nullopt}, seed};
    for (auto& attempt : waits) attempt.insert(policy.failed({}));
  }
  const std::array<Duration, 6> ceilings{100ms, 200ms, 400ms, 800ms, 1s, 1s};
  for (std::size_t i = 0; i < waits.size(); ++i) {
    EXPECT_LT(*waits[i].begin(), ceilings[i] / 10);
    EXPECT_GT(*waits[i].rbegin(), ceilings[i] * 9 / 10);
    EXPECT_LE(*waits[i].rbegin(), ceilings[i]);
  }
}

TEST(RetryPolicy, GivesUpInTimeUnlessThereIsProgress) {
  RetryPolicy policy{{.give_up_after = 5min}, 1};
  const Instant start;
  EXPECT_FALSE(policy.exhausted(start + 1h)) << "idleness is no failure";
  for (int i = 0; i < 20; ++i) policy.failed(start + (i * 10s));
  EXPECT_FALSE(policy.exhausted(start + 299s));
  EXPECT_TRUE(policy.exhausted(start + 300s));
  policy.progress();
  EXPECT_LE(policy.failed(start + 300s), 100ms);
  EXPECT_FALSE(policy.exhausted(start + 599s));
}

TEST(RetryPolicy, CountsAPlaceInATransactionOnlyTheFirstTime) {
  RetryPolicy policy{{.give_up_after = 5min}, 1};
  const Instant start;
  policy.reached(Position::change(Lsn{8}, 500));
  policy.failed(start);
  policy.reached(Position::change(Lsn{8}, 500));
  EXPECT_TRUE(policy.exhausted(start + 5min));
  policy.reached(Position::change(Lsn{8}, 501));
  EXPECT_FALSE(policy.exhausted(start + 5min));
}

TEST(RetryPolicy, DoesNotCountChunksThatAnEarlierAttemptAlsoRead) {
  RetryPolicy policy{{.give_up_after = 5min}, 1};
  const Instant start;
  policy.load_reached(5);
  policy.failed(start);
  policy.load_reached(5);
  EXPECT_TRUE(policy.exhausted(start + 5min));
  policy.table_loaded();
  policy.failed(start);
  policy.load_reached(1);
  EXPECT_FALSE(policy.exhausted(start + 5min));
}

TEST(RetryPolicy, NeverGivesUpByDefault) {
  RetryPolicy policy{{}, 1};
  policy.failed({});
  EXPECT_FALSE(policy.exhausted(Instant{} + 10'000h));
}

}  // namespace
}  // namespace tidemark
