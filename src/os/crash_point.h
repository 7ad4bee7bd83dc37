#pragma once

#include <cstdint>
#include <optional>

namespace tidemark {

// For testing recovery: TIDEMARK_CRASH_AT makes the process exit at a chosen step, with no
// clean-up, the first time it gets there after TIDEMARK_CRASH_AFTER_BATCHES batches.
class CrashPoint {
 public:
  enum class Step : std::uint8_t {
    DuringSnapshot,
    BeforeSend,
    AfterSend,
    AfterDurable,
    AfterAck,
    EnteringCatchUp,
    BeforeAdvance,
    LeavingCatchUp,
  };

  // Throws UsageError.
  static CrashPoint from_environment();

  // `batches` have completed the step, or for BeforeSend have been sent.
  [[nodiscard]] bool due(Step step, std::uint64_t batches) const;
  void pass(Step step, std::uint64_t batches) const;

 private:
  std::optional<Step> step_;
  std::uint64_t after_batches_ = 0;
};

}  // namespace tidemark
