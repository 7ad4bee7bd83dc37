// The indexes that this sink has written. Only there can documents be ours that no claim vouches
// for, which happens when an index is deleted and our next write makes it anew. It also says what
// each was sent, since one that the config names no more may hold what is hidden later. It is kept
// in the sink's notes. A stored format: see docs/reference/search.md.
#pragma once

#include <map>
#include <set>
#include <string>

#include "sinks/sink.h"

namespace tidemark::search {

class WrittenIndexes {
 public:
  struct Content {
    std::string table;
    // The sink's name at the time.
    std::string sink;
    // What all of our documents there hide.
    Hidings hidings;

    friend bool operator==(const Content&, const Content&) = default;
  };
  // By index.
  using Contents = std::map<std::string, Content>;

  WrittenIndexes() = default;
  // `presumed` stands in for the notes of a release that kept none.
  WrittenIndexes(Notes notes, std::string server, std::set<std::string> presumed);

  [[nodiscard]] bool contains(const std::string& index) const { return names_.contains(index); }
  [[nodiscard]] const Contents& contents() const { return contents_; }
  // Saves them. Call before those indexes are written.
  void add(const Contents& indexes);
  // Call once those indexes hold no document from under earlier rules.
  void settle(const Contents& indexes);
  // Call once the index holds no document of ours.
  void forget_content(const std::string& index);

 private:
  void save() const;

  Notes notes_;
  std::string server_;
  std::set<std::string> names_;
  Contents contents_;
};

}  // namespace tidemark::search
