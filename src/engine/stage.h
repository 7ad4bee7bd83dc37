#pragma once

#include <atomic>
#include <mutex>
#include <set>

#include "config/config.h"
#include "engine/ledger.h"
#include "journal/journal.h"
#include "sources/source.h"
#include "state/state.h"

namespace tidemark {

// All that lanes work from, as capture last set it up. Immutable.
struct Stage {
  std::shared_ptr<const Config> config;
  // The config's sinks, and any lane of the engine's own.
  std::vector<SinkConfig> lanes;
  std::shared_ptr<const Survey> survey;

  // Set only while there is no stream: the state as it would be. Lanes then open their sinks and
  // try their plans, so that a start which every sink refuses leaves nothing behind in the source.
  std::shared_ptr<const State> trial;

  Epoch epoch;
  // See StateKeeper::generation().
  std::uint64_t generation = 0;
  std::shared_ptr<Journal> journal;
  std::shared_ptr<Ledger> ledger;
  // See LaneRecord::former_cursor. May be null.
  std::shared_ptr<Journal> former_journal;
  // What commits below this was captured under an earlier stage.
  Lsn begins_at;
  // Where `run --until` ends.
  std::optional<Lsn> until;

  // Null if there is none of that name.
  [[nodiscard]] const SinkConfig* find_lane(std::string_view name) const {
    const auto found = std::ranges::find(lanes, name, &SinkConfig::name);
    return found == lanes.end() ? nullptr : &*found;
  }
};

// Where capture and the lanes leave word for each other. Safe from any thread.
class StageBoard {
 public:
  // A stage is posted before anything that was captured under it is in the journal.
  void post(std::shared_ptr<const Stage> stage);
  // Null before the first.
  [[nodiscard]] std::shared_ptr<const Stage> stage() const;
  // `wakeup` is notified of each stage, and of a change in is_capturing().
  void subscribe(const Wakeup& wakeup);
  void unsubscribe(const Wakeup& wakeup);

  void set_capturing(bool is_capturing);
  [[nodiscard]] bool is_capturing() const { return is_capturing_; }

  // Records whether a lane could open its sink and plan under a trial stage.
  void report_trial(const std::string& lane, bool is_ready);
  [[nodiscard]] std::map<std::string, bool> trials() const;
  // Offers the stream's start to each lane that is ready, to take its load from. Ends the trials.
  void hand_out(const std::shared_ptr<const StreamStart>& start, Instant now);
  // A stream's start is an open transaction in the source, which must not wait for a sink that
  // hangs.
  void withdraw_untaken_starts(Instant now);
  struct SharedStart {
    std::shared_ptr<const StreamStart> start;
    std::size_t lanes = 1;
  };
  // Removes and returns the start that was handed to the lane. Its `start` is null if there is
  // none.
  SharedStart take_start(const std::string& lane);

  // A sink has seen a history that the source lacks.
  void report_gap(std::string explanation);
  std::optional<std::string> take_gap();

  // Why we gave the source's log up ourselves. Kept here too, as the disk may be full.
  void set_dropped_slot(std::optional<std::string> reason);
  [[nodiscard]] std::optional<std::string> dropped_slot() const;

 private:
  void notify_all() const;

  mutable std::mutex mutex_;
  std::shared_ptr<const Stage> stage_;
  std::set<const Wakeup*> subscribers_;
  std::atomic<bool> is_capturing_ = false;
  std::map<std::string, bool> trials_;
  std::map<std::string, SharedStart> starts_;
  Instant handed_out_at_;
  std::optional<std::string> gap_;
  std::optional<std::string> dropped_slot_;
};

}  // namespace tidemark
