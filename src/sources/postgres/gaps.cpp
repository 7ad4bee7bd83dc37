#include "sources/postgres/gaps.h"

#include <fmt/core.h>

namespace tidemark::postgres {
namespace {

std::uint32_t timeline_of(const Checkpoint& checkpoint) {
  return Bookmark::of(checkpoint).timeline;
}

std::optional<std::string> find_other_history(const StreamFacts& facts, const SourceMemory& memory,
                                              const StreamRecord& record) {
  if (record.server != facts.server) {
    return fmt::format(
        "the state belongs to another server or database (system {}, database OID {}) than the "
        "source (system {}, database OID {})",
        record.server.system_id, record.server.database, facts.server.system_id,
        facts.server.database);
  }
  const Lsn furthest = memory.furthest_seen;
  if (facts.wal_end < furthest) {
    return fmt::format("the server was restored: its WAL ends at {}, and the sinks have seen {}",
                       facts.wal_end.text(), furthest.text());
  }
  if (!memory.released || timeline_of(*memory.released) == facts.timeline.id) return std::nullopt;
  const std::uint32_t timeline = timeline_of(*memory.released);
  const auto fork = facts.timeline.forks.find(timeline);
  if (fork == facts.timeline.forks.end() || fork->second < furthest) {
    return fmt::format(
        "the server was restored or promoted: its timeline {} lacks changes up to {} that the "
        "sinks have seen on timeline {}",
        facts.timeline.id, furthest.text(), timeline);
  }
  if (!facts.slot || memory.knows_all_sent) return std::nullopt;
  return fmt::format(
      "the server was promoted at {}, and the sinks may have seen changes beyond that (see "
      "synchronized_standby_slots)",
      fork->second.text());
}

std::optional<std::string> find_slot_gap(const StreamFacts& facts, const SourceMemory& memory,
                                         const std::optional<StreamRecord>& record) {
  const std::optional<Checkpoint>& released = memory.released;
  if (released && record && record->slot != facts.slot_name) {
    return fmt::format("the pipeline has been reading slot {}, and the config now names {}",
                       record->slot, facts.slot_name);
  }
  if (!facts.slot) {
    if (!released) return std::nullopt;
    return fmt::format("slot {} is gone, and with it the changes since {}", facts.slot_name,
                       released->offset.text());
  }
  if (facts.slot->invalidated) {
    return fmt::format(
        "the server invalidated slot {} and removed WAL that it needed (see "
        "max_slot_wal_keep_size)",
        facts.slot_name);
  }
  const Lsn upgraded_at = record ? record->upgraded_at : Lsn{};
  if (released && facts.slot->confirmed > std::max(released->offset, upgraded_at)) {
    return fmt::format(
        "slot {} stands at {}, beyond the {} that was ever confirmed from here, so it was "
        "recreated, or advanced by someone else",
        facts.slot_name, facts.slot->confirmed.text(), released->offset.text());
  }
  if (facts.publication_is_new || (record && record->publication != facts.publication)) {
    return fmt::format(
        "the publication is missing or was replaced, and slot {} cannot be read through a "
        "publication that is younger than its changes",
        facts.slot_name);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_gap(const StreamFacts& facts, const SourceMemory& memory,
                                    const std::optional<StreamRecord>& record) {
  if (record && could_be_upgrade(facts, memory, *record) &&
      facts.upgraded_from == record->server.system_id)
    return std::nullopt;
  if (auto gap = record ? find_other_history(facts, memory, *record) : std::nullopt) return gap;
  return find_slot_gap(facts, memory, record);
}

// The new cluster's WAL begins beyond the end of the old one's.
bool could_be_upgrade(const StreamFacts& facts, const SourceMemory& memory,
                      const StreamRecord& record) {
  return record.server.system_id != facts.server.system_id && record.slot == facts.slot_name &&
         memory.released && facts.slot && !facts.slot->invalidated &&
         facts.slot->confirmed >= memory.furthest_seen && !facts.publication_is_new;
}

// A promotion may undo what was only read, since no sink or segment is known to hold it.
std::optional<Checkpoint> last_read_in_history(const StreamFacts& facts,
                                               const SourceMemory& memory) {
  if (!memory.released || !memory.last_read) return std::nullopt;
  const bool is_undone = timeline_of(*memory.released) != facts.timeline.id &&
                         memory.last_read->offset > shared_history(facts, memory);
  return is_undone ? std::nullopt : memory.last_read;
}

Lsn shared_history(const StreamFacts& facts, const SourceMemory& memory) {
  const auto& forks = facts.timeline.forks;
  const auto fork = memory.released ? forks.find(timeline_of(*memory.released)) : forks.end();
  return fork == forks.end() ? facts.wal_end : fork->second;
}

}  // namespace tidemark::postgres
