#pragma once

#include <map>
#include <string>

#include "sinks/kafka/admin.h"

namespace tidemark::kafka {

// A topic whose name is known before any record comes.
struct PlannedTopic {
  TopicSettings settings;
  // Set if a table without a key goes there.
  std::string keyless_table;
};
using PlannedTopics = std::map<std::string, PlannedTopic>;

std::set<std::string> names_of(const PlannedTopics& topics);

// Throws what the first write to these topics would, as far as the broker tells without one.
void check_topics(Admin& admin, const PlannedTopics& topics);

}  // namespace tidemark::kafka
