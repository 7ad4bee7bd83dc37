#pragma once

#include <functional>
#include <map>

#include "sources/mongodb/stream/change_stream.h"

namespace tidemark::mongodb {

// Finds the documents of updates that have no post-image.
//
// The server's own updateLookup would do so for every update, one at a time, also where there is a
// post-image. These are found together, and only where they are missing.
class UpdateLookups {
 public:
  UpdateLookups(Connection& connection, std::function<bool(const Change&)> is_followed)
      : connection_{connection}, is_followed_{std::move(is_followed)} {}

  // Passes the changes on in one or more runs, since their documents may be far larger than they.
  void complete(Changes changes, const std::function<void(Changes)>& pass_on);

 private:
  // One collection's changes that lack a document, by key.
  using Wanted = std::map<std::string, std::vector<Change*>>;

  [[nodiscard]] bool lacks_document(const Change& change) const;
  std::size_t complete_front(std::span<Change> changes, Changes& run);
  bool look_up(Wanted& wanted, ClusterTime after, Changes& run);

  Connection& connection_;
  std::function<bool(const Change&)> is_followed_;
  std::size_t keys_per_run_ = 16;
  // The bytes of documents fetched for the current run.
  std::size_t bytes_found_ = 0;
};

}  // namespace tidemark::mongodb
