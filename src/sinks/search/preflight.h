// Questions about an index that is yet to be made or written. None of them changes anything, and
// one that the role may not ask goes unanswered.
#pragma once

#include <string>

#include "sinks/search/cluster.h"

namespace tidemark::search {

// The cluster's composable index templates.
Json read_templates(Cluster& cluster);
// The template that would make a data stream of that name, which takes no updates. Empty if none.
std::string data_stream_template(const Json& templates, const std::string& index);

// The `settings` and `mappings` that templates would give it. Throws StopError if the server would
// refuse `settings`.
Json preview_index(Cluster& cluster, const std::string& index, const Json& settings);

// Throws StopError if the role lacks a right. Elasticsearch can be asked. Other servers judge
// requests that they cannot carry out, and a write to an index that is missing is not among those.
void require_privileges(Cluster& cluster, const std::string& index, bool must_create);

}  // namespace tidemark::search
