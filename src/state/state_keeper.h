// The state in memory, and its saving in a way that does not grow with the number of tables.
//
// `state.json` holds all of it, under a random id. Each `changes-N.json` adds the copies that have
// changed since, and `progress.json` holds what changes several times a second. Both name that id
// and how many changes come before them, so whatever a crash leaves of older ones is ignored. Once
// the changes are as large as the whole, the whole is written again.
#pragma once

#include <functional>
#include <mutex>

#include "os/runner.h"
#include "state/items.h"
#include "state/state.h"

namespace tidemark {

struct StoredState {
  State state;
  Timestamp saved;
  // Empty in format 1.
  std::string id;
  std::size_t whole_bytes = 0;
  std::size_t changes = 0;
  std::size_t changes_bytes = 0;
  bool has_progress = false;
};

// Nothing only if no state was ever written. State that cannot be read is a StopError. It is safe
// beside a process that is saving.
std::optional<StoredState> read_state(const Items& items);

// Safe from any thread. Each edit is seen whole by a save, and is durable after the next one.
class StateKeeper {
 public:
  StateKeeper(Items& items, Runner& runner);

  // When the state that this keeper started from was saved.
  [[nodiscard]] Timestamp saved_before_start() const { return stored_.saved; }
  // The state's source is empty until the first plan.
  template <typename Look>
  auto read(Look look) const {
    const std::scoped_lock lock{mutex_};
    return look(state_);
  }
  // Counts the calls of edit().
  [[nodiscard]] std::uint64_t generation() const;

  // These two work on a copy, so a `change` that throws changes nothing.
  void edit(const std::function<void(State&)>& change);
  // False, and no change, unless the sink has a record and the state is of that generation.
  bool edit_sink(const std::string& sink, std::uint64_t generation,
                 const std::function<void(SinkRecord&)>& change);
  // False if there is no such record in that epoch.
  bool edit_copy(const CopyName& name, const Epoch& epoch,
                 const std::function<void(CopyRecord&)>& change);
  // `change` may alter only State::released and the records of existing lanes.
  void edit_progress(const std::function<void(State&)>& change);
  // False if there is no such record.
  bool edit_lane(const std::string& sink, const std::function<void(LaneRecord&)>& change);

  void save();
  // Saves the whole state in state.json, and discards the incremental items.
  void save_whole();

 private:
  struct Unsaved {
    bool whole = false;
    bool progress = false;
    std::set<CopyName> copies;
  };

  void write(bool wants_whole);
  void discard_changes(std::size_t count);

  Items& items_;
  Runner& runner_;

  mutable std::mutex mutex_;
  State state_;
  std::uint64_t generation_ = 0;
  Unsaved unsaved_;

  // Locked before `mutex_`, and held while writing. It guards `stored_`, whose state is not kept.
  std::mutex save_mutex_;
  StoredState stored_;
};

}  // namespace tidemark
