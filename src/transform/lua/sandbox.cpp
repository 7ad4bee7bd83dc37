#include "transform/lua/sandbox.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "core/error.h"
#include "core/text.h"
#include "core/units.h"
#include "transform/hidden_values.h"
#include "transform/lua/overflow.h"
#include "transform/lua/prelude.h"
#include "transform/lua/results.h"
#include "transform/lua/values.h"

namespace tidemark::lua {
namespace {

// The limits on one run of an expression. See docs/reference/expressions.md.
constexpr int kMostSteps = 1'000'000;
constexpr double kMostBytesScanned = 1e9;
constexpr std::size_t kMostBytes = 16 * kMiB;
constexpr std::size_t kBytesForEachByteRead = 8;

constexpr std::size_t kLongestFailure = 300;
constexpr std::string_view kTooManySteps = "it takes too many steps";

// What stays at the bottom of the stack, below the compiled expressions.
constexpr int kEnvironment = 1;
constexpr int kKnownNames = 2;
constexpr int kEqualizer = 3;
constexpr int kGuard = 4;
constexpr int kRow = 5;
constexpr int kOld = 6;

int raise_error(lua_State* lua, std::string_view message) {
  lua_pushlstring(lua, message.data(), message.size());
  return lua_error(lua);
}

void push_row(lua_State* lua, lua_CFunction read) {
  lua_newuserdatauv(lua, 0, 0);
  lua_newtable(lua);
  lua_pushcfunction(lua, read);
  lua_setfield(lua, -2, "__index");
  lua_setmetatable(lua, -2);
}

int load_chunk(lua_State* lua, std::string_view chunk) {
  return luaL_loadbufferx(lua, chunk.data(), chunk.size(), "=", "t");
}

// Lua starts a message with the chunk's name, which is empty, and the line.
std::string message_on_top(lua_State* lua) {
  std::string_view message = lua_type(lua, -1) == LUA_TSTRING ? string_at(lua, -1) : "an error";
  if (const auto end = message.find(": ");
      message.starts_with(':') && end != std::string_view::npos)
    message.remove_prefix(end + 2);
  return one_line(as_utf8(message.substr(0, kLongestFailure)));
}

}  // namespace

Sandbox::Sandbox() : lua_{lua_newstate(allocate, this)} {
  if (lua_ == nullptr) throw std::bad_alloc{};
  for (const auto& [name, open] : {luaL_Reg{"_G", luaopen_base}, luaL_Reg{"string", luaopen_string},
                                   luaL_Reg{"utf8", luaopen_utf8}, luaL_Reg{"math", luaopen_math}})
    luaL_requiref(lua_, name, open, 1);
  lua_settop(lua_, 0);
  ensure(load_chunk(lua_, kPrelude) == LUA_OK, "the prelude compiles");
  open_values(lua_, spend);
  ensure(lua_pcall(lua_, 1, 2, 0) == LUA_OK, "the prelude runs");
  push_equalizer(lua_);
  push_guard(lua_);
  push_row(lua_, read_column<&Frame::row>);
  push_row(lua_, read_column<&Frame::old>);
  // Nearly all that is made dies with its row.
  lua_gc(lua_, LUA_GCGEN, 0, 0);
}

Sandbox::~Sandbox() { lua_close(lua_); }

Sandbox& Sandbox::of(lua_State* lua) {
  void* self = nullptr;
  lua_getallocf(lua, &self);
  return *static_cast<Sandbox*>(self);
}

void* Sandbox::allocate(void* self, void* block, std::size_t old_size, std::size_t size) {
  if (size == 0) {
    std::free(block);
    return nullptr;
  }
  std::size_t& left = static_cast<Sandbox*>(self)->bytes_left_;
  const std::size_t added = size - (block == nullptr ? 0 : std::min(old_size, size));
  if (added > left) return nullptr;
  left -= added;
  return std::realloc(block, size);
}

int Sandbox::spend(lua_State* lua) {
  double& left = of(lua).scans_left_;
  left -= std::fmax(luaL_checknumber(lua, 1), 0.0);
  return left >= 0 ? 0
                   : raise_error(
                         lua, "a search, a repeat or reading JSON in it could take too many steps");
}

template <Row Frame::* row>
int Sandbox::read_column(lua_State* lua) {
  Sandbox& self = of(lua);
  const ShapePlan& plan = self.frame_->plan;
  const std::string_view name = lua_type(lua, 2) == LUA_TSTRING ? string_at(lua, 2) : "";
  const auto found = plan.inputs.find(name);
  if (found == plan.inputs.end())
    return raise_error(lua, fmt::format("the row has no column {}, or it is excluded", name));
  const auto& [origin, type] = found->second;
  if (type)
    self.scans_left_ -= static_cast<double>((self.frame_->*row)[origin.column].text().size());
  if (self.scans_left_ < 0) return raise_error(lua, kTooManySteps);
  const Value value = type ? shown_value((self.frame_->*row)[origin.column], origin,
                                         *plan.source->columns[origin.column].type, *self.arena_)
                           : Value{};
  if (!value.is_known()) {
    self.lack_ = {.kind = Outcome::Kind::Lacking,
                  .hole = row == &Frame::row ? std::optional{origin.column} : std::nullopt};
    return raise_error(lua, {});
  }
  if (!value.has_text()) {
    self.last_null_ = &found->first;
    return 0;
  }
  // One large value earns its room once, however often it is read.
  const std::size_t room = kBytesForEachByteRead * value.text().size();
  if (room > self.room_earned_) self.bytes_left_ += room - std::exchange(self.room_earned_, room);
  push_value(lua, value.text(), *type);
  return 1;
}

std::size_t Sandbox::compile(const Expression& expression) {
  const auto place = static_cast<std::size_t>(
      std::ranges::find(compiled_, &expression, &Compiled::expression) - compiled_.begin());
  if (place == compiled_.size()) {
    if (lua_checkstack(lua_, LUA_MINSTACK) == 0) throw std::bad_alloc{};
    ensure(load_chunk(lua_, expression.code) == LUA_OK, "an expression that was read compiles");
    lua_pushvalue(lua_, kEnvironment);
    lua_setupvalue(lua_, -2, 1);
    compiled_.push_back({&expression, PlainExpression::read(expression.setting.nonempty_string())});
  }
  return place;
}

Outcome Sandbox::run(const Expression& expression, const Type& type, const Frame& frame,
                     Arena& arena) {
  const std::size_t place = compile(expression);
  if (const std::optional<PlainExpression>& plain = compiled_[place].plain) {
    if (const auto value = plain->run(type, frame.plan, frame.row, arena)) return {.value = *value};
  }
  return run_in_lua(place, type, frame, arena);
}

Outcome Sandbox::run_in_lua(std::size_t place, const Type& type, const Frame& frame, Arena& arena) {
  const Expression& expression = *compiled_[place].expression;
  const auto push_if = [this](bool is_read, std::string_view text) {
    if (is_read) {
      lua_pushlstring(lua_, text.data(), text.size());
    } else {
      lua_pushnil(lua_);
    }
  };
  lua_pushvalue(lua_, kOld + 1 + static_cast<int>(place));
  lua_pushvalue(lua_, kEqualizer);
  lua_pushvalue(lua_, kGuard);
  lua_pushvalue(lua_, kRow);
  frame.old.empty() ? lua_pushnil(lua_) : lua_pushvalue(lua_, kOld);
  push_if(expression.reads_change, op_name(frame.op));
  push_if(expression.reads_table_name, frame.plan.source->name.table);
  push_if(expression.reads_table_name, frame.plan.source->name.schema);

  frame_ = &frame;
  arena_ = &arena;
  lack_.reset();
  last_null_ = nullptr;
  scans_left_ = kMostBytesScanned;
  bytes_left_ = kMostBytes;
  room_earned_ = 0;
  const lua_Hook stop = [](lua_State* lua, lua_Debug*) { raise_error(lua, kTooManySteps); };
  lua_sethook(lua_, stop, expression.has_function ? LUA_MASKCOUNT : 0, kMostSteps);
  const int status = lua_pcall(lua_, 7, 1, 0);
  if (status != LUA_OK) clear_guard(lua_, kGuard);
  bytes_left_ = SIZE_MAX;
  frame_ = nullptr;
  arena_ = nullptr;

  Outcome outcome = lack_.value_or(Outcome{Outcome::Kind::Failed});
  try {
    if (status == LUA_OK) outcome = {.value = result_as(lua_, type, arena)};
    if (status != LUA_OK && !lack_) note_failure(status);
  } catch (const UnfitResult& unfit) {
    failure_ = fmt::format("it gives {}, and not a value of type {}", unfit.what(), type.name);
  }
  lua_settop(lua_, kOld + static_cast<int>(compiled_.size()));
  return outcome;
}

void Sandbox::note_failure(int status) {
  failure_ = status == LUA_ERRMEM ? "it takes too much memory" : message_on_top(lua_);
  if (last_null_ != nullptr && failure_.find("nil") != std::string::npos)
    failure_ += fmt::format("; {} is null", display_identifier(*last_null_));
}

std::string Sandbox::remedy() const {
  if (last_null_ != nullptr && failure_.ends_with(" is null"))
    return fmt::format(
        "say in the expression what a null means, as in (row.{0} or 0) or row.{0} ~= null and ...",
        *last_null_);
  if (failure_.find("got decimal") != std::string::npos)
    return "use round(x, places) on a decimal, or make a float of it with tonumber(x)";
  return "correct the expression, as docs/reference/expressions.md says";
}

std::optional<std::string> Sandbox::syntax_error(std::string_view chunk) {
  const bool compiles = load_chunk(lua_, chunk) == LUA_OK;
  auto error = compiles ? std::nullopt : std::optional{message_on_top(lua_)};
  lua_pop(lua_, 1);
  return error;
}

bool Sandbox::knows(const std::string& name) {
  const bool is_known = lua_getfield(lua_, kKnownNames, name.c_str()) != LUA_TNIL;
  lua_pop(lua_, 1);
  return is_known;
}

}  // namespace tidemark::lua
