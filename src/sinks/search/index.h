#pragma once

#include <optional>
#include <set>
#include <string>

#include "sinks/search/claims.h"
#include "sinks/search/documents.h"

namespace tidemark::search {

// One table's index, and our claim on it.
class Index {
 public:
  // Only reads. Refuses an index that we may not write, or could not keep right.
  Index(Cluster& cluster, std::string name, Claimant claimant);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool exists() const { return !uuid_.empty(); }
  // Whether this is the index that we claimed, and it has not been restored from a snapshot since.
  [[nodiscard]] bool is_ours() const {
    return exists() && claim_.uuid == uuid_ && claim_.history == history_;
  }
  // Whether it held documents when claim() made it ours. Nothing if it was ours already.
  [[nodiscard]] std::optional<bool> came_with_documents() const { return came_with_documents_; }
  [[nodiscard]] bool has_been_claimed() const { return !claims_.empty(); }
  // The claim has our name and another source. Only claim() can tell whether it is ours.
  [[nodiscard]] bool was_fed_from_elsewhere() const {
    return !claim_.dropped && !claim_.source.empty() && claim_.source != claimant_.source;
  }
  [[nodiscard]] const std::string& tag() const { return claim_.tag; }
  [[nodiscard]] const Claim& our_claim() const { return claim_; }
  // Whether other pipelines have claims on it.
  [[nodiscard]] bool has_guests() const { return !tag().empty() || claims_.size() > 1; }
  // The documents that we may remove.
  [[nodiscard]] Selection own_documents() const;

  // For an index that does not exist yet: takes its mappings and settings from preview_index().
  void imagine(const Json& description);
  // Throws StopError if its claim is that of a pipeline of our name that keeps us out. Changes
  // nothing.
  void disown_namesakes_claim(const Epoch& epoch);
  // Creates it with `settings` if need be. `used` is above the versions sent to any earlier index
  // of that name. Unless we `have_written` one, documents without a claim are all others'.
  void claim(const Json& settings, const Epoch& epoch, std::int64_t used, bool have_written);
  // Deletes it if the server made it, and guessed its mappings, because we wrote to an index that
  // had just been deleted. Only for a name that we have written.
  void delete_if_made_by_accident();
  // Addresses the index by `alias` from now on, as after a rebuild.
  void go_by(std::string alias);
  // Throws RetryError if it has been deleted, replaced or restored since.
  void check();

  [[nodiscard]] std::int64_t ceiling() const { return claim_.versions.ceiling; }
  std::int64_t version_of(const Event& event);

  // Its mappings' `properties`, for the caller to keep in step with put_fields().
  Json& properties() { return properties_; }
  // False if its mappings say that new fields are not to be indexed.
  [[nodiscard]] bool wants_new_fields() const { return wants_new_fields_; }
  // Sends these members of properties(), raising the limit on fields if they need that.
  void put_fields(const std::set<std::string>& names);
  [[nodiscard]] const std::set<std::string>& json_columns() const { return claim_.json_columns; }
  // Saves the claim, if that changes it.
  void amend(const std::function<void(Claim&)>& change);

 private:
  // The index's settings and mappings, narrowed by `filter`. Null if there is no such index.
  Json describe(const std::string& filter);
  void read();
  // Raises `index.gc_deletes`, unless somebody has set it.
  void remember_deletes();
  // Gives `_meta` as it is now, once it has seen that the index is still ours.
  Json current_meta();
  void save();

  Cluster& cluster_;
  std::string name_;
  std::string path_;
  Claimant claimant_;
  // Empty while there is no index.
  std::string uuid_;
  std::string history_;
  std::vector<Claim> claims_;
  Claim claim_;
  Epoch epoch_;
  Json properties_ = Json::object();
  bool wants_new_fields_ = true;
  // The index has only guessed mappings, and no alias or analysis settings that a person made.
  bool is_bare_ = false;
  bool has_gc_deletes_ = false;
  std::optional<bool> came_with_documents_;
  std::size_t field_limit_ = 0;
};

// Marks the pipeline's claims as dropped: on these indexes, and on any other that shows one with
// its source, since a table may be gone from the source or the config.
void release_indexes(Cluster& cluster, std::set<std::string> names, const std::string& pipeline,
                     const std::string& source);

// Throws StopError if `settings`, flat or nested, have writes acknowledged before they are synced.
void require_durability(const Json& settings, const std::string& index);

}  // namespace tidemark::search
