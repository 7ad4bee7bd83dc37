#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "config/shape_plan.h"
#include "core/arena.h"
#include "core/event.h"
#include "transform/lua/plain_expression.h"

struct lua_State;

namespace tidemark::lua {

// What an expression is run on. The rows are the source's, and are masked as they are read.
struct Frame {
  const ShapePlan& plan;
  Op op = Op::Read;
  Row row;
  // The row before the change. Empty if there is none.
  Row old;
};

struct Outcome {
  enum class Kind : std::uint8_t {
    Value,
    // The expression read a value that the row does not carry.
    Lacking,
    Failed,
  };

  Kind kind = Kind::Value;
  Value value{Value::Kind::Null};
  // For a lacking value: its column in the source, unless it is in the old row.
  std::optional<std::size_t> hole;
};

// What a filter must give.
inline const Type& condition_type() {
  static const Type type{.kind = TypeKind::Bool, .name = "boolean"};
  return type;
}

// Runs expressions, each within its limits and unable to leave a trace. One thread at a time.
class Sandbox {
 public:
  Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  // The expression must outlive the sandbox. Values are kept in `arena`.
  Outcome run(const Expression& expression, const Type& type, const Frame& frame, Arena& arena);
  // Why the latest run failed.
  [[nodiscard]] const std::string& failure() const { return failure_; }
  [[nodiscard]] std::string remedy() const;

  // Lua's error message, or empty if the chunk compiles.
  std::optional<std::string> syntax_error(std::string_view chunk);
  // Whether expressions can use `name`, which is a global or LIBRARY.MEMBER.
  bool knows(const std::string& name);

 private:
  static Sandbox& of(lua_State* lua);
  static void* allocate(void* self, void* block, std::size_t old_size, std::size_t size);
  static int spend(lua_State* lua);
  template <Row Frame::* row>
  static int read_column(lua_State* lua);

  // The expression's place in `compiled_`.
  std::size_t compile(const Expression& expression);
  Outcome run_in_lua(std::size_t place, const Type& type, const Frame& frame, Arena& arena);
  void note_failure(int status);

  // The rest is for the run in hand. Memory is counted as it is taken and never given back, so that
  // the limit does not depend on when garbage is collected.
  const Frame* frame_ = nullptr;
  Arena* arena_ = nullptr;
  std::size_t bytes_left_ = SIZE_MAX;
  std::size_t room_earned_ = 0;
  double scans_left_ = 0;
  std::optional<Outcome> lack_;
  const std::string* last_null_ = nullptr;
  std::string failure_;

  struct Compiled {
    const Expression* expression;
    std::optional<PlainExpression> plain;
  };
  // In the order of their functions on the stack.
  std::vector<Compiled> compiled_;
  lua_State* lua_;
};

}  // namespace tidemark::lua
