#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>

namespace tidemark {

enum class ExitCode : std::uint8_t {
  Done = 0,
  NeedsPerson = 1,
  Usage = 2,
  FoundSomething = 3,
  CrashPoint = 70,
  GaveUp = 75,
};

// Call first in main. Sets signals, descriptors and the allocator up for a long-running process.
void prepare_process();

// Requested by the first SIGTERM, SIGINT or SIGHUP; a second one ends the process at once. Call
// once, before any other thread starts.
std::stop_token stop_on_signals();

std::optional<std::string> environment_variable(const std::string& name);

std::uint64_t random_seed();
// Sixteen random hex digits.
std::string random_id();

}  // namespace tidemark
