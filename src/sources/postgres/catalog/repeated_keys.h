// Queries for a key that two partitions share. PostgreSQL allows that where the key is on the
// partitions alone. A key here is its values, in the order of the table's columns.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "sources/postgres/catalog/source_table.h"

namespace tidemark::postgres {

// Whether the key's values alone decide a row's partition, so that no two can share it.
bool key_decides_partition(Connection& sql, const Catalog& catalog, const CatalogTable& table);

struct KeyPage {
  // A key that repeats, or else the one from which the next page starts. Empty at the table's end.
  std::vector<std::string> key;
  bool repeats = false;
};

// Checks a bounded run of keys, which starts at the lowest if `from` is empty. For any other, call
// put_key_operators_on_path() first.
KeyPage check_key_page(Connection& sql, const SourceTable& table,
                       const std::vector<std::string>& from);

struct KeyHolders {
  bool are_several = false;
  // One of the rows passes the publication's row filter.
  bool are_published = false;
};

// The rows that have these packed keys, by the key's place in the list. A key that no row has is
// left out.
std::map<std::size_t, KeyHolders> find_key_holders(Connection& sql, const SourceTable& table,
                                                   std::span<const std::string> keys);

// Looks at the lowest keys, and at `suspect` unless it is empty. Call in a transaction.
bool shows_repeated_key(Connection& sql, const SourceTable& table,
                        const std::vector<std::string>& suspect);

}  // namespace tidemark::postgres
