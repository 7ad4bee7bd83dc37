#include "os/crash_point.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "core/error.h"
#include "core/numbers.h"
#include "core/text.h"
#include "os/log.h"
#include "os/process.h"

namespace tidemark {

CrashPoint CrashPoint::from_environment() {
  // In the order of Step.
  const std::vector<std::string> names{"during-snapshot", "before-send",    "after-send",
                                       "after-durable",   "after-ack",      "entering-catch-up",
                                       "building-ahead",  "before-advance", "leaving-catch-up"};
  const std::string name = environment_variable("TIDEMARK_CRASH_AT").value_or("");
  if (name.empty()) return {};
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw UsageError{fmt::format("TIDEMARK_CRASH_AT is {}, which is no crash point", name),
                     fmt::format("unset it, or use one of {}", join(names))};
  }
  const auto batches = parse_integer<std::uint64_t>(
      environment_variable("TIDEMARK_CRASH_AFTER_BATCHES").value_or("0"));
  if (!batches) {
    throw UsageError{"TIDEMARK_CRASH_AFTER_BATCHES is not a whole number", "unset or correct it"};
  }
  log::warning("TIDEMARK_CRASH_AT is set: this process will crash {} on purpose", name);
  CrashPoint point;
  point.step_ = static_cast<Step>(found - names.begin());
  point.after_batches_ = *batches;
  point.is_imminent_ = std::make_shared<std::atomic<bool>>(false);
  return point;
}

bool CrashPoint::due(Step step, std::uint64_t batches) const {
  return step_ == step && batches >= after_batches_ && (batches > 0 || step == Step::BeforeSend);
}

void CrashPoint::approach(Step step, std::uint64_t batches) const {
  if (due(step, batches)) *is_imminent_ = true;
}

void CrashPoint::pass(Step step, std::uint64_t batches) const {
  if (due(step, batches)) std::_Exit(static_cast<int>(ExitCode::CrashPoint));
}

}  // namespace tidemark
