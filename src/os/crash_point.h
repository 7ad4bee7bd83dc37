#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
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
    BuildingAhead,
    BeforeAdvance,
    LeavingCatchUp,
  };

  // Throws UsageError.
  static CrashPoint from_environment();

  // `batches` have completed the step, or for BeforeSend have been sent.
  [[nodiscard]] bool due(Step step, std::uint64_t batches) const;
  // Ends the process if the crash is due.
  void pass(Step step, std::uint64_t batches) const;
  // Announces a pass that other threads must not outrun by recording the work that precedes it.
  void approach(Step step, std::uint64_t batches) const;
  [[nodiscard]] bool is_imminent() const { return is_imminent_ && *is_imminent_; }

 private:
  std::optional<Step> step_;
  std::uint64_t after_batches_ = 0;
  // The flag is shared by all copies of this object.
  std::shared_ptr<std::atomic<bool>> is_imminent_;
};

}  // namespace tidemark
