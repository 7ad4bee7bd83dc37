// What the MySQL source stores in the state.
#pragma once

#include "sources/mysql/catalog/ledger.h"
#include "sources/mysql/client/gtid_set.h"
#include "sources/mysql/client/server.h"
#include "sources/source.h"

namespace tidemark::mysql {

// Survey::record.
struct SourceRecord {
  // The identity of the first server that was read. Sinks know the source by it, through failovers.
  std::string name;
  // See Server::identity().
  std::string server;
  // The ledger has all the DDL of these transactions.
  GtidSet known;
  // A digest of the tables' definitions when the record was made.
  std::string digest;
  Ledger ledger;
  // The documents whose queries have worked.
  std::set<TableName> documents;
  // Where that server's binlog ended as the stream began. MariaDB sends incidents from before it
  // too.
  LogPlace began_at;

  // Parses the saved record. Empty if there is none, or it is another kind of source's.
  static std::optional<SourceRecord> of(const SourceMemory& memory);
  [[nodiscard]] std::string text() const;
};

// One transaction that was read. After a reset or a restore, its GTID is another's.
struct Evidence {
  Gtid gtid;
  Timestamp time;
  // Where it is in that server's binlog.
  std::string server;
  std::string file;
  std::uint32_t position = 0;
};

// Checkpoint::bookmark.
struct Bookmark {
  GtidSet passed;
  // Equal to `passed`, except while an XA transaction is prepared: then it ends before that one,
  // whose rows must be read again.
  GtidSet resumes_after;
  std::optional<Evidence> evidence;

  static Bookmark of(const Checkpoint& checkpoint);
  [[nodiscard]] Checkpoint checkpoint() const;
};

// Whose transactions sinks may have been sent beyond the checkpoint. See Gtid::writer().
std::set<std::string> load_writers(const Notes& notes);
void save_writers(const std::set<std::string>& writers, const Notes& notes);

// What a pipeline that has been dropped knew. It stays in the notes until the next one has saved
// its record and notes a writer.
struct KeptTables {
  // See Ledger::renamed_tables().
  std::vector<KnownTable> renamed;
  // All that it followed, if a pattern may follow one with hidden columns under a new name.
  std::vector<KnownTable> followed;
};

KeptTables load_kept_tables(const Notes& notes);
// Empty if there are no tables.
std::optional<std::string> notes_of(const KeptTables& kept);

}  // namespace tidemark::mysql
