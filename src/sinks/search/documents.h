#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/event.h"
#include "sinks/search/cluster.h"

namespace tidemark::search {

void write_document_id(const Table& table, Row row, std::string& id);

struct Hit {
  std::string id;
  std::int64_t version = 0;
  // Exactly as it was written. Empty unless it was asked for.
  std::string_view source;
};

// Makes its writes searchable. False if there is no such index.
bool refresh_index(Cluster& cluster, const std::string& index);
// All that the index holds now. Nothing if there is no such index.
void for_each_hit(Cluster& cluster, const std::string& index, bool with_source,
                  const std::function<void(const Hit&)>& on_hit);
// Those of these documents that are there, with their sources.
void fetch_hits(Cluster& cluster, const std::string& index, const std::vector<std::string>& ids,
                const std::function<void(const Hit&)>& on_hit);

}  // namespace tidemark::search
