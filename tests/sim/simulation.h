#pragma once

#include <cstdint>

namespace tidemark::sim {

// A bug put in on purpose, to show that the checks can fail.
enum class Plant : std::uint8_t {
  Nothing,
  AckOnAccept,
  AckOnReceive,
  RecordLoadBeforeDurable,
  OfferBeforeRecording,
};

struct Tally {
  std::uint64_t crashes = 0;
  std::uint64_t confirmations = 0;
  std::uint64_t gaps = 0;
  std::uint64_t half_done_loads = 0;
  std::uint64_t resumed_inside_transaction = 0;
};

// Runs the real ledger, batcher, selector and start-up plan through faults chosen by the seed, and
// then lets them converge. Throws BrokenPromise.
void simulate(std::uint64_t seed, Plant plant, Tally& tally);

}  // namespace tidemark::sim
