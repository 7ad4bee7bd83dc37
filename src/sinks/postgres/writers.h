// Who writes which tables of the destination, as its progress tables tell.
//
// A writer commits its claim before it writes any row. So if a reading taken after rows were
// scanned or removed shows no other claim, none of those rows was another pipeline's.
#pragma once

#include "sinks/postgres/claim.h"
#include "sinks/postgres/target.h"

namespace tidemark::replica {

class Writers {
 public:
  // Reads every progress table in the database, since other pipelines may name their own. `writer`
  // is us.
  Writers(postgres::Connection& sql, const TableName& progress_table, const std::string& writer);

  // Our stored claim on the table, or else the claim that we would make now.
  [[nodiscard]] Claim claim_on(postgres::Connection& sql, const Target& target) const;
  // For a table that has just been made or emptied.
  [[nodiscard]] Claim claim_on_empty(Oid table) const;
  // Whether the table is one that we wrote under a row of the progress table that is gone.
  [[nodiscard]] bool remembers(const Target& target) const;
  // Another writer that writes the table, or has done so since `claim` was made.
  [[nodiscard]] std::optional<std::string> other_writer(const Target& target,
                                                        const Claim& claim) const;
  // The claims in our own row of the progress table.
  [[nodiscard]] const Claims& stored() const { return stored_; }
  // Whether its OID is of this database, and not of one that this was restored from.
  [[nodiscard]] bool is_at_home(const Claim& claim) const { return claim.home == home_; }
  // Null if we have never written that table.
  [[nodiscard]] const Claim* earlier_claim(const Target& target) const;

 private:
  struct Other {
    std::string writer;
    std::optional<std::uint64_t> dropped_at;
  };

  Oid home_ = 0;
  std::uint64_t now_ = 0;
  Claims stored_;
  Claims remembered_;
  bool was_dropped_ = false;
  std::map<Oid, Claim> by_oid_;
  std::multimap<std::string, Other> others_;
};

// Enters a writer in the register, if the role owns the progress table and nobody else has used its
// comment. Call inside a transaction.
void register_writer(postgres::Connection& sql, const TableName& progress_table,
                     const std::string& writer, const Claims& claims, bool is_dropped);
// Renames a writer in the register, on the same conditions as register_writer().
void rename_in_register(postgres::Connection& sql, const TableName& progress_table,
                        const std::string& from, const std::string& to);

}  // namespace tidemark::replica
