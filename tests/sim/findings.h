#pragma once

#include <map>
#include <optional>
#include <string>

namespace tidemark::sim {

// How often each kind of trouble was really met, by name.
using Tally = std::map<std::string, std::size_t, std::less<>>;

// What one run has shown. A broken promise is noted and not thrown, since the engine would catch
// it.
struct Findings {
  Tally& tally;
  std::optional<std::string> broken_promise;

  void count(const std::string& what) { ++tally[what]; }
  void fail(std::string what) {
    if (!broken_promise) broken_promise = std::move(what);
  }
};

}  // namespace tidemark::sim
