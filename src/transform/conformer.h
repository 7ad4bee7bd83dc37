// A mirror holds each table in its present shape, and may be behind a migration. This puts a change
// that was written under an earlier shape in terms of the present one, column by column and by
// identity. What cannot be carried over is left out, and is the work of the copy job that the same
// migration has caused.
#pragma once

#include "core/batch.h"

namespace tidemark {

class Conformer {
 public:
  // What becomes of the columns that an old change cannot supply.
  enum class Rest : std::uint8_t {
    // The rows are right but for unread changes, so a column that a change lacks was null then.
    IsNull,
    IsLeftAsItIs,
    // A copy job reads every row after these changes.
    IsReadAgain,
  };

  // Empty if changes in the shape `then` need no conversion. `then` must have been relabelled for
  // the survey of `now`.
  static std::optional<Conformer> between(const Table& then, const Table& now, Rest rest);

  [[nodiscard]] const Table& shape() const { return *shape_; }
  // The rows are kept in `owner`. Nothing for a change that is of no use.
  std::optional<Event> conform(Event event, Batch& owner) const;

 private:
  Row rearranged(Row row, Value::Kind lacking, Batch& owner) const;

  std::shared_ptr<const Table> shape_;
  // For each column, where the change has it.
  std::vector<std::optional<std::size_t>> origins_;
  bool has_same_key_ = false;
  bool has_key_ = false;
  Rest rest_ = Rest::IsNull;
};

}  // namespace tidemark
