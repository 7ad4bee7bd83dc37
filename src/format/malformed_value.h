#pragma once

#include <fmt/core.h>

#include <stdexcept>

#include "core/error.h"
#include "core/schema.h"

namespace tidemark {

// The text is not what the server prints for the column's type. Holds what was expected and never
// the value; whoever knows the table and column turns it into a StopError.
class MalformedValue : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;

  [[nodiscard]] StopError in(const Table& table, const Column& column) const {
    return {
        fmt::format("column {} of {} has type {}, but the server sent a value that is not {}",
                    display_identifier(column.name), table.name.text(), column.type->name, what()),
        "connect to PostgreSQL directly, since a pooler or proxy can drop session settings"};
  }
};

}  // namespace tidemark
