#include "engine/ledger.h"

#include <algorithm>

namespace tidemark {

void Ledger::enrol(const std::string& name, LaneStanding::Role role, std::optional<Lsn> cursor,
                   std::optional<Position> stored_position) {
  const std::scoped_lock lock{mutex_};
  const auto [entry, is_new] = lanes_.try_emplace(name);
  LaneStanding& lane = entry->second;
  lane.role = role;
  if (!is_new) return;
  lane.stored_position = stored_position;
  if (cursor) lane.durable = lane.accepted = Cursor::at(*cursor);
}

void Ledger::remove(const std::string& name) {
  const std::scoped_lock lock{mutex_};
  lanes_.erase(name);
}

void Ledger::take_back(const std::string& name, Lsn front) {
  update(name, [&](LaneStanding& lane) {
    lane.durable = lane.accepted = Cursor::at(std::max(front, floor_));
  });
}

Standings Ledger::all() const {
  const std::scoped_lock lock{mutex_};
  return lanes_;
}

std::optional<LaneStanding> Ledger::find(std::string_view name) const {
  const std::scoped_lock lock{mutex_};
  const auto found = lanes_.find(name);
  return found == lanes_.end() ? std::nullopt : std::optional{found->second};
}

Lsn Ledger::floor() const {
  const std::scoped_lock lock{mutex_};
  return floor_;
}

Standings Ledger::raise_floor(Lsn received, const std::optional<Segments::Run>& synced) {
  const std::scoped_lock lock{mutex_};
  Lsn safe = received;
  for (const auto& [name, lane] : lanes_) {
    if (!lane.durable) continue;
    // After a crash the lane starts from its boundary. Below the floor it has a gap, which it
    // knows.
    const Lsn needed = std::max(lane.durable->boundary, floor_);
    const bool is_held = synced && synced->from.after <= Cursor::at(needed).after;
    safe = std::min(safe, is_held ? std::max(needed, synced->through.boundary) : needed);
  }
  floor_ = std::max(floor_, safe);
  return lanes_;
}

}  // namespace tidemark
