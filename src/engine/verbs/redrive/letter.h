#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/batch.h"

namespace tidemark {

// One line of a dead letter file. The line's text must outlive this object.
class Letter {
 public:
  // Throws StopError if the line is not a dead letter.
  explicit Letter(std::string_view line);

  [[nodiscard]] Op op() const { return op_; }
  // Nothing for a message.
  [[nodiscard]] const std::optional<TableName>& table() const { return table_; }
  // The digest of the shape rules that it was written under. Older letters do not say.
  [[nodiscard]] std::optional<std::string> rules() const;
  // True if the letter's values are spelled with escapes, and so are not the source's.
  [[nodiscard]] bool has_bad_text() const;

  // A batch of its one event, as the sink was given it. An older letter has only JSON, which is
  // read by the types of `shaped`, the table as the sink gets it now. Null if that would not give
  // the same JSON again. With `only_key`, such a letter's other columns are left out.
  [[nodiscard]] std::unique_ptr<Batch> event(const Table* shaped, bool only_key = false) const;

 private:
  [[nodiscard]] std::unique_ptr<Batch> event_from_json(const Table* shaped, bool only_key) const;
  [[nodiscard]] std::string_view field(std::string_view name) const;

  std::string_view line_;
  std::string_view event_;
  Op op_ = Op::Read;
  std::optional<TableName> table_;
};

}  // namespace tidemark
