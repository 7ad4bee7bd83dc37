#pragma once

#include "journal/segments.h"
#include "sim/fake_sink.h"
#include "sim/memory_items.h"
#include "sim/process_files.h"
#include "state/state.h"

namespace tidemark::sim {

inline constexpr const char* kJournalDirectory = "/state/journal";

// Checks after each step that nothing is confirmed before it is safe, and that nothing is read
// again without cause. It goes only by what a power cut would leave, never by the engine's memory.
class Referee {
 public:
  Referee(const SharedFakes& fakes, const MemoryItems& items, const TornFiles& disk,
          const ProcessFiles& files)
      : fakes_{fakes}, items_{items}, disk_{disk}, files_{files} {}

  void watch(FakeSink& sink) { lanes_.push_back({sink}); }
  // From now on the engine has cause to stop keeping that sink's changes.
  void allow_letting_go(const FakeSink& sink);
  void note_lost_journal();
  void note_dropped_slot();

  void check();

  // As it was last saved.
  [[nodiscard]] const State& state() const { return state_; }
  // The sink holds all that commits below that offset, and its record has no job.
  [[nodiscard]] bool has_caught_up(const FakeSink& sink, Lsn offset) const;

 private:
  struct Watched {
    FakeSink& sink;
    bool may_be_let_go = false;
    bool is_let_go = false;
    bool may_be_copied_again = false;
  };

  void follow_state();
  void follow_lane(Watched& lane, const State& before);
  // The first change below that offset which the sink lacks, and no copy job stands in for.
  [[nodiscard]] const Database::Change* first_lacking(const FakeSink& sink, Lsn offset) const;
  bool journal_holds(Position first, Lsn offset);

  SharedFakes fakes_;
  const MemoryItems& items_;
  const TornFiles& disk_;
  const ProcessFiles& files_;
  std::vector<Watched> lanes_;

  State state_;
  std::size_t bytes_seen_ = 0;
  Lsn confirmed_seen_;
  std::size_t losses_seen_ = 0;
  std::optional<Segments::Run> synced_;
};

}  // namespace tidemark::sim
