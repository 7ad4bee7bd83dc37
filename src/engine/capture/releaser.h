#pragma once

#include "core/duty_cycle.h"
#include "engine/backlog.h"
#include "engine/capture/background_save.h"
#include "engine/capture/starter.h"

namespace tidemark {

// Saves the lanes' cursors and releases what the ledger says is safe, for one epoch. Each
// checkpoint is saved before it is released, so a source that is found beyond it was moved by
// someone else.
class Releaser {
 public:
  Releaser(Parts& parts, Starter& starter, Backlog& backlog, const Stage& stage);

  struct Outcome {
    bool has_released = false;
    Instant again = Instant::max();
  };
  // With a null `reader`, saves the cursors and releases nothing. `at_once` skips the pacing,
  // and waits for the save. Otherwise a later step releases what this one began to save.
  Outcome step(const Backlog::Moment& moment, ChangeReader* reader, bool at_once);
  // Call when the reader goes. What was being saved for it is then news again.
  void abandon_save() { under_way_.reset(); }

 private:
  // What a save makes durable.
  struct Save {
    Instant began;
    Standings lanes;
    Cursor segments_end;
    std::optional<Checkpoint> checkpoint;
    std::unique_ptr<BackgroundSave> task;
  };

  Outcome conclude(Save save, ChangeReader* reader, Instant now);
  [[nodiscard]] bool has_news(const Standings& lanes, Lsn received, Lsn released) const;
  [[nodiscard]] Instant due(const Backlog::Moment& moment) const;

  Parts& parts_;
  Starter& starter_;
  Backlog& backlog_;
  std::shared_ptr<Journal> journal_;
  std::shared_ptr<Ledger> ledger_;
  std::optional<Save> under_way_;
  // Saving costs two syncs, so it gets a small share of the disk's time.
  DutyCycle saving_{50, std::chrono::milliseconds{250}, std::chrono::seconds{2}};
  std::optional<Instant> last_saved_;
  Standings saved_;
  // Segments outlive the process, so the reader's evidence is saved whenever they have grown.
  Cursor saved_segments_end_;
};

}  // namespace tidemark
