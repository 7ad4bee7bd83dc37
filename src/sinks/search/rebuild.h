// A field's type cannot be changed, so a new index is filled beside the live one while both get the
// stream. One request then makes the live name an alias of the new. The live index's claim names
// the rebuild, so that one which is given up can be removed.
#pragma once

#include "sinks/search/index.h"

namespace tidemark::search {

std::string rebuilt_name(const std::string& live, const std::string& rebuild);

// Why deleting the live index would lose documents that are not ours. Empty if it would not.
std::string obstacle_to_replacing(Cluster& cluster, const Index& live);

// Makes an index with the live one's settings and mappings, less those fields.
void create_like(Cluster& cluster, const Index& live, const std::set<std::string>& outgrown,
                 const std::string& name);

// The new index also gets the old one's other aliases. Searches fail while the server deletes the
// index that their name stands for, so the old one is left for delete_replaced(), unless it has the
// very name that the alias needs.
void replace_index(Cluster& cluster, const Index& live, Index& next);
void delete_replaced(Cluster& cluster, Index& live);

// An index that is not there counts as deleted.
void delete_index(Cluster& cluster, const std::string& name);

}  // namespace tidemark::search
