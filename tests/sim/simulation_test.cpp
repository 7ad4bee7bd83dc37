#include "sim/simulation.h"

#include <gmock/gmock.h>

#include <string>

#include "core/numbers.h"
#include "os/process.h"
#include "sim/fake_sink.h"

namespace tidemark::sim {
namespace {

using testing::HasSubstr;

constexpr std::uint64_t kShards = 4;
constexpr std::uint64_t kSeedsPerShard = 2500;

// What the first seed to find the bug said. One shard of the real run must be enough.
std::string finding(Plant plant) {
  Tally tally;
  for (std::uint64_t seed = 0; seed < kSeedsPerShard; ++seed) {
    try {
      simulate(seed, plant, tally);
    } catch (const BrokenPromise& broken) {
      return broken.what();
    }
  }
  return "not found";
}

class Seeds : public testing::TestWithParam<std::uint64_t> {};

// TIDEMARK_SIM_FIRST_SEED moves the range, to explore or to replay.
TEST_P(Seeds, KeepEveryPromiseAndConverge) {
  const std::uint64_t first =
      parse_integer<std::uint64_t>(environment_variable("TIDEMARK_SIM_FIRST_SEED").value_or(""))
          .value_or(0) +
      (GetParam() * kSeedsPerShard);
  Tally tally;
  for (std::uint64_t seed = first; seed < first + kSeedsPerShard; ++seed) {
    try {
      simulate(seed, Plant::Nothing, tally);
    } catch (const BrokenPromise& broken) {
      FAIL() << "seed " << seed << ": " << broken.what();
    }
  }
  // A simulation that met no trouble would prove nothing.
  EXPECT_GT(tally.crashes, kSeedsPerShard);
  EXPECT_GT(tally.confirmations, 10 * kSeedsPerShard);
  EXPECT_GT(tally.gaps, kSeedsPerShard / 10);
  EXPECT_GT(tally.half_done_loads, kSeedsPerShard / 10);
  EXPECT_GT(tally.resumed_inside_transaction, kSeedsPerShard / 10);
}

INSTANTIATE_TEST_SUITE_P(Simulation, Seeds, testing::Range<std::uint64_t>(0, kShards));

TEST(Simulation, CatchesAnAckOnAcceptance) {
  EXPECT_THAT(finding(Plant::AckOnAccept), HasSubstr("early ack"));
}

TEST(Simulation, CatchesAnAckOnReceipt) {
  EXPECT_THAT(finding(Plant::AckOnReceive), HasSubstr("early ack"));
}

TEST(Simulation, CatchesALoadRecordedBeforeItIsDurable) {
  EXPECT_THAT(finding(Plant::RecordLoadBeforeDurable), HasSubstr("differs from table"));
}

TEST(Simulation, CatchesAnOfferMadeBeforeItIsRecorded) {
  EXPECT_THAT(finding(Plant::OfferBeforeRecording), HasSubstr("gap was reported"));
}

}  // namespace
}  // namespace tidemark::sim
