#pragma once

#include <map>
#include <unordered_map>

#include "config/config.h"
#include "sources/source.h"
#include "transform/conformer.h"

namespace tidemark {

// The journal holds tables as capture knew them, which may have been under an earlier survey or
// config, or a later one. This gives each the id, name and identities that one survey has for it.
class Relabeller {
 public:
  struct Label {
    // The table itself if it needs no change, and null if the survey lacks it.
    std::shared_ptr<const Table> table;
    // For a mirror, if the table has had another shape since.
    std::optional<Conformer> conformer;
  };

  // The tables of a former stream may be another server's, whose ids mean nothing here. `rests` is
  // for each table of a mirror. `had` are the names of the sink's copies, past and present.
  Relabeller(const Survey& survey, const SinkConfig& sink, const OutboxConfig* outbox,
             bool is_former_stream, std::map<TableId, Conformer::Rest> rests,
             std::set<TableName> had);

  // Valid until forget_if_many().
  const Label& relabel(const Table& table);
  [[nodiscard]] bool changes_any(const Batch& batch);
  // Empties the cache of labels once it has grown large. Call between batches.
  void forget_if_many();

 private:
  [[nodiscard]] bool keeps_its_name(const Table& table) const;
  [[nodiscard]] bool is_unasked(const Table& table) const;
  [[nodiscard]] std::shared_ptr<const Table> work_out(const Table& table) const;

  const Survey& survey_;
  const SinkConfig& sink_;
  // Null if the sink gets no outbox events.
  const OutboxConfig* outbox_;
  bool is_log_;
  bool is_former_stream_;
  std::set<TableName> had_;
  std::map<TableId, Conformer::Rest> rests_;
  std::map<Oid, TableId> by_relation_;
  std::map<TableName, TableId> by_name_;
  // A log that does not get a table under its present name gets the changes that were made under
  // one of these, whichever table has that name now. Empty for a mirror.
  std::set<TableName> logged_names_;
  std::set<Oid> followed_relations_;
  // Each original is kept alive, so that its address is not used again.
  std::unordered_map<const Table*, std::pair<std::shared_ptr<const Table>, Label>> known_;
};

}  // namespace tidemark
