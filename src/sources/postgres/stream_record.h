#pragma once

#include <map>
#include <optional>
#include <string>

#include "sources/postgres/catalog/table_layout.h"
#include "sources/postgres/server_identity.h"
#include "sources/source.h"

namespace tidemark::postgres {

// What the pipeline was reading: PostgreSQL's Survey::record. A stored format.
struct StreamRecord {
  // The publication's own row in the catalog.
  struct Settings {
    Oid owner = 0;
    // Its name and options.
    std::string options;
    // See Publication.
    std::uint32_t revision = 0;
    std::uint32_t doubted_revision = 0;
  };

  ServerIdentity server;
  std::string slot;
  Oid publication = 0;
  std::optional<Settings> settings;
  std::map<TableName, TableLayout> layouts;

  // Nothing if there is no state. Throws StopError.
  static std::optional<StreamRecord> of(const SourceMemory& memory);
  [[nodiscard]] std::string text() const;
};

// A checkpoint's bookmark is the timeline that it lies on.
inline Checkpoint checkpoint_on(std::uint32_t timeline, Lsn offset) {
  return {offset, std::to_string(timeline)};
}
std::uint32_t timeline_of(const Checkpoint& checkpoint);

}  // namespace tidemark::postgres
