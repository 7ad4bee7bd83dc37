// Makes sure that no copy merges two rows of a table whose partitions could share a key.
//
// All of the table's keys are checked once, and again whenever its rows may have changed without
// the stream. After that, the last change that brought or removed a key is checked against the
// table as it is now:
//
// - If two rows have the key, the next survey leaves the table out.
// - If a row has a removed key, either a later change brought the key back, or the row is a twin
//   that the copies have just lost. The stream tells which, by the time that it reaches the
//   present. For a twin, the next survey has the table repaired.
//
// A batch is never held back for long. If it leaves a question open, that is saved first. After a
// reader that ends early, all keys are then checked again, and if the question was about a removed
// key the table is repaired too.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "sources/postgres/catalog/key_findings.h"
#include "sources/postgres/postgres_survey.h"

namespace tidemark::postgres {

class KeyGuard {
 public:
  // Checks all the keys of the tables that need it. Throws TablesOutdated.
  KeyGuard(const PostgresSurvey& survey, Notes notes, const std::stop_token& stop);

  // See ChangeReader::vouch_for().
  void vouch_for(const Batch* batch, Lsn through);
  // Call regularly. Throws TablesOutdated.
  void tend(Instant now);
  // Throws TablesOutdated if a question is still open.
  void require_settled();

 private:
  struct Guarded {
    const SourceTable* table = nullptr;
    // The copies have been read again since every change below this.
    Lsn mended_at;
    // See KeyFinding::checked_in.
    std::string state;
    // Packed keys, each with whether its last change removed it.
    std::map<std::string, bool> unchecked;
    // Removed keys that a row still had, each with the position by which it must have come back.
    std::map<std::string, Lsn> awaited;
    // Only a new survey helps now.
    bool is_given_up = false;
    std::vector<std::string> repeated;

    // A key that was only brought has cost no row yet, and a check of all keys finds its twin.
    [[nodiscard]] bool may_have_lost_a_row() const;
  };

  void check_all_keys(const SourceTable& table, const std::stop_token& stop);
  void note(const Event& event);
  void settle(Instant now);
  bool are_writers_visible();
  void check_changed_keys(Guarded& guarded);
  void save();

  const PostgresSurvey& survey_;
  Notes notes_;
  BriefConnection sql_;
  KeyFindings saved_;
  KeyFindings findings_;
  // By the table's OID.
  std::map<Oid, Guarded> guarded_;
  // The transactions that changed the unchecked keys, until they are seen to be visible.
  std::vector<Xid> writers_;
  // Every change that commits below this has been noted.
  Lsn through_;
  Instant retry_at_;
};

}  // namespace tidemark::postgres
