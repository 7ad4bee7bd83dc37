// The indexes that this sink has written. Only there can documents be ours that no claim vouches
// for, which happens when an index is deleted and our next write makes it anew. It is kept in the
// sink's notes. A stored format: see docs/reference/search.md.
#pragma once

#include <set>
#include <string>

#include "sinks/sink.h"

namespace tidemark::search {

class WrittenIndexes {
 public:
  WrittenIndexes() = default;
  // `presumed` stands in for the notes of a release that kept none.
  WrittenIndexes(Notes notes, std::string server, std::set<std::string> presumed);

  [[nodiscard]] bool contains(const std::string& index) const { return names_.contains(index); }
  // Saves the names. Call before those indexes are written.
  void add(const std::set<std::string>& indexes);

 private:
  void save() const;

  Notes notes_;
  std::string server_;
  std::set<std::string> names_;
};

}  // namespace tidemark::search
