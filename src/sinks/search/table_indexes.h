#pragma once

#include <memory>

#include "sinks/search/bulk.h"

namespace tidemark::search {

// One table's index, and during a rebuild the one that will replace it.
class TableIndexes {
 public:
  struct Setup {
    Cluster& cluster;
    std::shared_ptr<const Table> shape;
    std::string name;
    Claimant claimant;
    Mappings mappings = Mappings::Unset;
    bool is_joined = false;
  };
  struct Place {
    Place(const Setup& setup, std::string name)
        : index{setup.cluster, std::move(name), setup.claimant},
          fields{index, setup.mappings, setup.is_joined} {}

    Index index;
    IndexFields fields;
  };

  // Only reads.
  explicit TableIndexes(Setup setup);

  [[nodiscard]] const Table& shape() const { return *setup_.shape; }
  [[nodiscard]] Place& live() const { return *live_; }
  // Null unless a rebuild is under way.
  [[nodiscard]] Place* next() const { return next_.get(); }
  // The live index is being replaced because it cannot take today's values, which cannot be
  // cancelled.
  [[nodiscard]] bool is_outgrown() const { return next_ && is_outgrown_; }
  [[nodiscard]] TableStatus status(bool is_asked_to_rebuild) const;

  // Once the live index is claimed. `rebuild` is empty for none.
  void start(const std::string& rebuild, const Json& settings, const Epoch& epoch);
  void finish_rebuild();
  // See Index::check().
  void check();

  // Whether show() must refresh the index. True at first, since an earlier session may have
  // written.
  bool has_unseen_writes = true;

 private:
  Setup setup_;
  std::unique_ptr<Place> live_;
  std::unique_ptr<Place> next_;
  bool is_outgrown_ = false;
};

}  // namespace tidemark::search
