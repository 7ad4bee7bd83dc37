#pragma once

#include "sources/postgres/slot.h"
#include "sources/postgres/stream_record.h"

namespace tidemark::postgres {

// What the server says of the stream that the config names.
struct StreamFacts {
  ServerIdentity server;
  Timeline timeline;
  Lsn wal_end;
  std::string slot_name;
  std::optional<Slot> slot;
  // The publication's OID, or zero if it is missing.
  Oid publication = 0;
  // The publication was missing when this start began.
  bool publication_is_new = false;
  // See upgrades.h.
  std::string upgraded_from;
  // See DatabaseId.
  std::string started_at;
};

// Why the stream cannot go on from where the memory says that the pipeline is. No I/O.
std::optional<std::string> find_gap(const StreamFacts& facts, const SourceMemory& memory,
                                    const std::optional<StreamRecord>& record);
// Another cluster, with a slot and a publication as pg_upgrade would have left them.
bool could_be_upgrade(const StreamFacts& facts, const SourceMemory& memory,
                      const StreamRecord& record);
// See Survey::last_read. For a stream in which find_gap() finds none.
std::optional<Checkpoint> last_read_in_history(const StreamFacts& facts,
                                               const SourceMemory& memory);
// See Survey::shared_history.
Lsn shared_history(const StreamFacts& facts, const SourceMemory& memory);

}  // namespace tidemark::postgres
