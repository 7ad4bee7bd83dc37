#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "config/config.h"
#include "core/names.h"
#include "core/problem.h"

namespace tidemark::init {

struct FoundTable {
  TableName name;
  // Why the table cannot be followed. If this is set, the fields below are empty.
  std::optional<Problem> obstacle;
  // The key's columns, as SQL spells them.
  std::vector<std::string> key;
  // The source's estimate. Zero if it has none.
  std::uint64_t rows = 0;
  // Columns and paths that look sensitive, as a shape rule spells them.
  std::set<std::string> sensitive;
  // Sensitive-looking key columns, which can be hashed but not left out.
  std::vector<std::string> sensitive_in_key;

  [[nodiscard]] bool has_sensitive_names() const {
    return !sensitive.empty() || !sensitive_in_key.empty();
  }
};

// The tables that the config's patterns match, or without any, all of the URL's database, in order
// of name. It only reads. Throws StopError if none can be followed.
std::vector<FoundTable> find_tables(Config config, const std::stop_token& stop);

// What would keep a pipeline from following just those tables, such as a server's setting.
std::vector<Problem> source_problems(Config config, const std::vector<FoundTable>& tables,
                                     const std::stop_token& stop);

}  // namespace tidemark::init
