// TIDEMARK_SIM_FIRST_SEED and TIDEMARK_SIM_SEEDS choose other seeds, or more. A run of one seed
// prints the engine's log, with the faults.
#include "sim/simulation.h"

#include <gmock/gmock.h>

#include "core/numbers.h"
#include "os/log.h"
#include "os/process.h"

namespace tidemark::sim {
namespace {

constexpr std::uint64_t kSeeds = 200;

std::uint64_t setting(const char* name, std::uint64_t fallback) {
  return parse_integer<std::uint64_t>(environment_variable(name).value_or("")).value_or(fallback);
}

TEST(Simulation, KeepsEveryPromiseAndConverges) {
  const std::uint64_t first = setting("TIDEMARK_SIM_FIRST_SEED", 0);
  const std::uint64_t seeds = setting("TIDEMARK_SIM_SEEDS", kSeeds);
  log::configure({seeds == 1 ? log::Level::Debug : log::Level::Error});
  Tally tally;
  for (std::uint64_t seed = first; seed < first + seeds; ++seed) {
    if (const auto broken = simulate(seed, Plant::Nothing, tally))
      ADD_FAILURE() << "seed " << seed << ": " << *broken;
  }
  if (seeds < kSeeds) return;
  // A simulation that met no trouble would prove nothing.
  for (const char* const kind : {"crash",
                                 "power cut",
                                 "stop",
                                 "takeover",
                                 "journal lost with a backlog",
                                 "disk failed",
                                 "source down",
                                 "slot dropped",
                                 "log purged",
                                 "needed log purged",
                                 "load at no one moment",
                                 "transaction larger than the journal",
                                 "sink stalled",
                                 "sink blocked",
                                 "sink failed",
                                 "sink failed to open",
                                 "sink removed",
                                 "sink added back",
                                 "released on the journal's word",
                                 "mirror let go",
                                 "removed log let go",
                                 "resumed load",
                                 "backfill",
                                 "chunk that misses a commit",
                                 "unchanged value read again",
                                 "change repeated"})
    EXPECT_GT(tally[kind], 0) << kind;
}

// Whether some seed that passes without the bug says those words with it.
bool is_caught(Plant plant, std::string_view words) {
  log::configure({log::Level::Error});
  Tally tally;
  for (std::uint64_t seed = 0; seed < kSeeds; ++seed) {
    if (simulate(seed, plant, tally).value_or("").find(words) != std::string::npos &&
        !simulate(seed, Plant::Nothing, tally))
      return true;
  }
  return false;
}

TEST(Simulation, CatchesAConfirmationBeforeTheJournalsSync) {
  EXPECT_TRUE(is_caught(Plant::ConfirmBeforeSync, "nor in the synced journal"));
}

TEST(Simulation, CatchesATrimPastACursor) {
  EXPECT_TRUE(is_caught(Plant::TrimPastCursor, "nor in the synced journal"));
}

TEST(Simulation, CatchesAMirrorLetGoWithoutARecord) {
  EXPECT_TRUE(is_caught(Plant::LetGoUnrecorded, "is neither in mirror"));
}

TEST(Simulation, CatchesAnAckOnAcceptance) {
  EXPECT_TRUE(is_caught(Plant::AckOnAcceptance, "nor in the synced journal"));
}

TEST(Simulation, ASeedAlwaysRunsTheSameWay) {
  log::configure({log::Level::Error});
  std::array<Tally, 2> tallies;
  for (Tally& tally : tallies) {
    for (std::uint64_t seed = 0; seed < 3; ++seed) simulate(seed, Plant::Nothing, tally);
  }
  EXPECT_EQ(tallies[0], tallies[1]);
}

}  // namespace
}  // namespace tidemark::sim
