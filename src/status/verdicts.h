#pragma once

#include <filesystem>

#include "engine/monitor/status.h"

namespace tidemark {

// The latest verdict on each copy, from whichever run of verify, in the state directory. A stored
// format: see docs/internals/architecture.md.
std::filesystem::path verdicts_file(const std::filesystem::path& state_dir);
std::map<CopyName, Verdict> read_verdicts(const std::filesystem::path& state_dir);
// Adds or replaces these verdicts, and keeps the stored ones on other copies.
void record_verdicts(const std::filesystem::path& state_dir, std::map<CopyName, Verdict> verdicts);

}  // namespace tidemark
