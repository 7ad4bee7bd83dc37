#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "core/event.h"
#include "core/packed_row.h"

namespace tidemark {

// Reads back what a sink holds of one table, on connections of its own. It changes nothing, and
// works whether or not the sink is open anywhere.
//
// A row's id is its key, packed. Where the sink cannot say the key, it is anything that starts with
// a question mark; without a key it is empty. Values are in the sink's own spelling, one for each
// column of the shape, and may have one more for fields that are no column.
class TableCopy {
 public:
  using OnRow = std::function<void(std::string_view id, Row values)>;

  TableCopy() = default;
  TableCopy(const TableCopy&) = delete;
  TableCopy& operator=(const TableCopy&) = delete;
  virtual ~TableCopy() = default;

  // The id of a source row, of which only the key need be known.
  virtual std::string id_of(Row row) = 0;
  // The values that the sink should hold for a source row. Valid until the next call.
  virtual Row spell(Row row) = 0;

  // A row that changes meanwhile may be given twice, or not at all.
  virtual void scan(const OnRow& on_row) = 0;
  virtual void fetch(const std::vector<std::string>& ids, const OnRow& on_row) {
    const std::unordered_set<std::string_view> wanted{ids.begin(), ids.end()};
    scan([&](std::string_view id, Row values) {
      if (wanted.contains(id)) on_row(id, values);
    });
  }

  // False if no id is a key.
  [[nodiscard]] virtual bool tells_keys() const { return true; }
  // A row that the source lacks may be another writer's, so it is no fault and must stay. A copy
  // that can tell others' rows from ours leaves them out of scan() instead. Asked after a scan, so
  // that a writer who joined during it counts.
  [[nodiscard]] virtual bool is_shared() const { return false; }
  // Whether the sink's rows can expire or be evicted, so that a missing one is no fault.
  [[nodiscard]] virtual bool may_lack_rows() const { return false; }
  // Whether the sink stores nothing for a row that spell() gives no value.
  [[nodiscard]] virtual bool omits_empty_rows() const { return false; }
};

inline bool is_key(std::string_view id) { return !id.empty() && id.front() != '?'; }

}  // namespace tidemark
