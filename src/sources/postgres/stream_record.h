#pragma once

#include <map>
#include <optional>
#include <string>

#include "sources/postgres/bookmark.h"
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

  // Which table has an outbox's name, and since when. See CatalogTable. All zero for other tables.
  struct Naming {
    Oid table = 0;
    Oid owner = 0;
    std::uint32_t named_in = 0;

    [[nodiscard]] bool is_renamed_back_since(const Naming& then) const {
      return table == then.table && owner == then.owner && named_in != then.named_in;
    }
  };

  // A table's SurveyedTable::listing is made of OIDs and transaction ids, which an upgrade changes.
  // So it keeps the one that the sinks know, until the catalog's changes again.
  struct Listing {
    std::uint64_t in_catalog = 0;
    std::uint64_t known = 0;
    Naming naming;
  };

  // A document whose settings have worked. If the same fail later, it is the source that changed.
  struct WorkingDocument {
    std::string digest;
    std::vector<std::string> columns;
    // See UsedCode. Empty in a record from before they were kept.
    std::string code;
    std::string code_versions;
  };

  ServerIdentity server;
  std::string slot;
  Oid publication = 0;
  // The run of the server that was last checked for a restore: see DatabaseId::started_at.
  std::string started_at;
  std::optional<Settings> settings;
  std::map<TableName, TableLayout> layouts;
  // See gone_tables.h.
  std::map<TableName, TableLayout> gone;
  std::map<TableName, Listing> listings;
  // Where the last upgrade put the slot, which is beyond what was confirmed. Zero if there was
  // none.
  Lsn upgraded_at;
  // The parts of the user-defined types that columns have.
  std::map<Oid, TypeParts> types;
  // See TypeReading. Only for those that have fields.
  std::map<Oid, std::uint64_t> field_versions;
  // See LayoutClues. Only if a table is partitioned.
  Xid horizon = 0;
  // Where a session that began earlier must end: see LayoutClues::misses_attached_leaves.
  std::set<Lsn> restarts;
  std::map<TableName, WorkingDocument> documents;

  // Parses the saved record. Empty if there is no state. Throws StopError if it is unreadable.
  static std::optional<StreamRecord> of(const SourceMemory& memory);
  [[nodiscard]] std::string text() const;
};

inline Checkpoint checkpoint_on(std::uint32_t timeline, Lsn offset) {
  return Bookmark{timeline}.at(offset);
}

}  // namespace tidemark::postgres
