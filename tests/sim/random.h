#pragma once

#include <cstdint>
#include <random>

namespace tidemark::sim {

// Uses only the engine's own output, which is the same on every platform.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_{seed} {}

  std::size_t below(std::size_t limit) { return engine_() % limit; }
  std::size_t between(std::size_t least, std::size_t most) {
    return least + below(most - least + 1);
  }
  bool one_in(std::size_t odds) { return below(odds) == 0; }

 private:
  std::mt19937_64 engine_;
};

}  // namespace tidemark::sim
