#pragma once

#include <functional>
#include <string>
#include <vector>

#include "pgwire/connection.h"
#include "sources/postgres/catalog/source_table.h"
#include "sources/postgres/visibility.h"

namespace tidemark::postgres {

// Reads a table by its key, each piece in a short transaction of its own. Writes nothing.
// Keys are packed, in the order of the table's columns.
class KeyedReader {
 public:
  using OnRow = std::function<void(Row)>;

  struct Reading {
    Visibility snapshot;
    // Every commit that the snapshot shows is below this.
    Lsn upper_bound;
  };

  KeyedReader(const Endpoint& endpoint, const SourceTable& table, std::stop_token stop);

  // Up to `limit` rows in the order of the key, after that one unless it is empty. `condition` is
  // the user's SQL, or empty. Nothing if the table was rewritten meanwhile: read again.
  std::optional<Reading> read_after(const std::string& key, const std::string& condition,
                                    std::size_t limit, const OnRow& on_row);
  // A key that is not even of the right type has no row.
  std::optional<Reading> read_keys(std::span<const std::string> keys, const OnRow& on_row);

  [[nodiscard]] std::uint64_t estimated_rows();
  Connection& connection() { return sql_; }

 private:
  std::optional<Reading> in_snapshot(const std::function<void()>& read);
  [[nodiscard]] std::string literal_of(std::string_view text) const;
  void require_same_columns();
  void select_keys(std::span<const std::string> keys, const OnRow& on_row);

  Connection sql_;
  const SourceTable& table_;
  const Table& shape_;
  std::string ask_layout_;
  std::string layout_;

  std::string select_;
  // Places in the key, in the order of its index.
  std::vector<std::size_t> index_order_;
  std::string key_condition_;
  bool has_search_path_ = false;
};

}  // namespace tidemark::postgres
