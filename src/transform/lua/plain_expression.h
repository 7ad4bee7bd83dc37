// Most expressions only compare and join columns and constants, and passing their values into Lua
// and out again takes several times as long as that. So those are worked out on the row's own text.
//
// Lua remains the definition. Whatever could fail, round or reach a limit is left to it, as is
// every row that lacks a value, and a test holds the two to the same results.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "config/shape_plan.h"
#include "core/arena.h"
#include "core/event.h"

namespace tidemark::lua {

class PlainExpression {
 public:
  // `text` must be a valid Lua expression, and outlive the result. Nothing if it is not plain.
  static std::optional<PlainExpression> read(std::string_view text);

  // Nothing if only Lua can tell.
  [[nodiscard]] std::optional<Value> run(const Type& type, const ShapePlan& plan, Row row,
                                         Arena& arena) const;

 private:
  class Parser;
  class Run;

  struct Operand {
    enum class Kind : std::uint8_t {
      LeftToLua,
      Nil,
      Boolean,
      Integer,
      Decimal,
      // A constant with a point, which Lua would print in its own way.
      Fraction,
      String,
    };

    Kind kind = Kind::LeftToLua;
    // As the server prints it.
    std::string_view text;
  };

  enum class Step : std::uint8_t {
    Constant,
    Column,
    Not,
    Or,
    And,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Join,
  };

  struct Node {
    Step step = Step::Constant;
    // The constant, or the column's name as its text.
    Operand operand;
    std::size_t left = 0;
    std::size_t right = 0;
  };

  // A node follows its operands, so the last one is the whole expression.
  std::vector<Node> nodes_;
};

}  // namespace tidemark::lua
