// How far each lane is, and so the one place that decides what the source may forget.
//
// Invariant: every transaction that commits below floor() is, for each lane that has a cursor,
// either durable in its sink or in the journal's synced segments.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "journal/segments.h"
#include "os/wait.h"

namespace tidemark {

struct LaneStanding {
  enum class Role : std::uint8_t {
    // The sink can be rebuilt from the source, so its lane may be let go: lose its cursor, and be
    // backfilled later.
    Mirror,
    Log,
    // A log that has left the config. It is owed only what the journal has room for.
    RemovedLog,
    // The outbox cleaner, which follows the logs, and never sets the pace.
    Cleaner,
  };

  Role role = Role::Log;
  std::optional<Timestamp> removed_at;
  // The cursor that the sink would keep through any crash. Empty once the lane has been let go.
  std::optional<Cursor> durable;
  // The cursor up to which the sink has taken deliveries. Never behind `durable`.
  Cursor accepted;
  // The sink's readers see what commits below this. Zero if that is not known.
  Lsn visible;
  // The sink's tables may lack rows until the lane has come this far.
  Lsn incomplete_below = Lsn::never();
  // For a sink that stores positions: the highest that it has held durably.
  std::optional<Position> stored_position;

  // The sink is open, and not being loaded.
  bool is_reading = false;
  // The lane would take more at once.
  bool wants_more = false;
  bool hides_replay = false;
  // The lane has failed, and has not made progress since.
  bool has_failed = false;
  // The journal lacks what the lane needs next.
  bool is_stranded = false;
  // The lane has passed over changes that are gone, and its tables have yet to be read again.
  bool owes_reload = false;
  // Someone waits for what is durable and not visible yet.
  bool is_awaited = false;
  // The lane will read nothing beyond this offset. Empty if it has not said.
  std::optional<Lsn> limit;
  // Capture must come this far, though the lane takes nothing meanwhile.
  Lsn needs_capture_through;

  Instant moved_at;
  // Since when the lane has had work without making progress.
  std::optional<Instant> waiting_since;
  // The commit time of the oldest transaction on its way, by the source's clock.
  std::optional<Timestamp> oldest_pending;
  Duration busy_time{};
  // Durable batches of the stream and of in-stream jobs, since the process began.
  std::uint64_t durable_batches = 0;
};

using Standings = std::map<std::string, LaneStanding, std::less<>>;

// Every lane's standing in one epoch, and the floor. Safe from any thread.
class Ledger {
 public:
  // `capture` is notified of each update.
  Ledger(Lsn floor, const Wakeup& capture) : floor_{floor}, capture_{capture} {}

  // A lane that is there already only gets its role.
  void enrol(const std::string& name, LaneStanding::Role role, std::optional<Lsn> cursor,
             std::optional<Position> stored_position);
  void remove(const std::string& name);
  // A lane that was let go comes back at `front`, or at the floor if that is higher.
  void take_back(const std::string& name, Lsn front);

  // Does nothing for a name that is not there.
  template <typename Change>
  void update(std::string_view name, Change change) {
    {
      const std::scoped_lock lock{mutex_};
      if (const auto found = lanes_.find(name); found != lanes_.end()) change(found->second);
    }
    capture_.notify();
  }

  [[nodiscard]] Standings all() const;
  [[nodiscard]] std::optional<LaneStanding> find(std::string_view name) const;
  // The source may have forgotten what commits below this.
  [[nodiscard]] Lsn floor() const;

  // Raises the floor as far as is safe, and no further than `received`. `synced` is the journal's
  // run, if it counts. The standings are of the same moment, and must be saved before the new floor
  // is released.
  Standings raise_floor(Lsn received, const std::optional<Segments::Run>& synced);

 private:
  mutable std::mutex mutex_;
  Standings lanes_;
  Lsn floor_;
  const Wakeup& capture_;
};

}  // namespace tidemark
