// PostgreSQL leaves a large (TOAST) value out of an update that does not change it. The source then
// has only today's, which may be of a later version of the row. That matters in two ways: the
// sink's filter may keep that version back, and an expression would judge the update by a value
// that it never had.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/batch.h"
#include "core/source_rows.h"
#include "transform/lua/sandbox.h"

namespace tidemark {

class UnchangedValues {
 public:
  explicit UnchangedValues(SourceRows& source) : source_{source} {}

  // As SourceRows::complete(), but a row that has left the plan's filters counts as gone. Throws
  // RowRefused if one of them fails on it.
  std::optional<Row> read(const Event& event, const std::vector<std::size_t>& holes,
                          const ShapePlan& plan);
  // Whether what has just been read of that column is surely what the update left there.
  bool is_of(const Event& update, std::size_t column, const Batch& its_batch);

 private:
  // The outcome of the first filter that does not pass the row, if any.
  std::optional<lua::Outcome> objection(const Event& event, const ShapePlan& plan);

  SourceRows& source_;
  // Made on first use.
  std::unique_ptr<lua::Sandbox> sandbox_;
  Arena scratch_;
  std::vector<Value> row_;
};

}  // namespace tidemark
