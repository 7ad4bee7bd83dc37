#pragma once

#include <functional>
#include <span>
#include <string>

#include "core/event.h"
#include "sinks/search/cluster.h"

namespace tidemark::search {

void write_document_id(const Table& table, Row row, std::string& id);

struct Hit {
  std::string id;
  std::int64_t version = 0;
  // Exactly as it was written. Only from SourceReader.
  std::string_view source;
};
using OnHit = std::function<void(const Hit&)>;

// The documents that match a query, and have a version from `lowest` to below `ceiling`.
struct Selection {
  Json query{{"match_all", Json::object()}};
  std::int64_t lowest = 0;
  std::int64_t ceiling = INT64_MAX;
};

// Makes its writes searchable. False if there is no such index.
bool refresh_index(Cluster& cluster, const std::string& index);
// Scrolls through the selected documents that the index holds now, if it exists.
void for_each_hit(Cluster& cluster, const std::string& index, const Selection& selection,
                  const OnHit& on_hit);

// Reads documents by id. It asks for as many at a time as make a reply of moderate size, which a
// scroll cannot do, since its page size is fixed when it starts.
class SourceReader {
 public:
  SourceReader(Cluster& cluster, std::string index) : cluster_{cluster}, index_{std::move(index)} {}

  // Calls `on_hit` for each of the ids that the index holds.
  void fetch(std::span<const std::string> ids, const OnHit& on_hit);

 private:
  Cluster& cluster_;
  std::string index_;
  std::size_t ids_per_request_ = 16;
};

}  // namespace tidemark::search
