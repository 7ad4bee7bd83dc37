#include "transform/lua/plain_expression.h"

#include <algorithm>
#include <array>

#include "core/numbers.h"
#include "core/units.h"
#include "transform/hidden_values.h"
#include "transform/lua/decimal.h"
#include "transform/lua/results.h"
#include "transform/lua/tokens.h"

namespace tidemark::lua {
namespace {

// Within these, an expression is far from the sandbox's limits.
constexpr std::size_t kMostPlainTokens = 200;
constexpr std::size_t kLongestPlainValue = 4 * kKiB;
// A float holds a numeral of this length without loss.
constexpr std::size_t kLongestPlainNumeral = 15;

// Whether it is written as Lua would print it: digits with no leading zero, after an optional sign.
bool is_plain_integer(std::string_view text) {
  if (text == "0") return true;
  if (text.starts_with('-')) text.remove_prefix(1);
  return !text.empty() && text.front() != '0' && std::ranges::all_of(text, is_digit);
}

}  // namespace

class PlainExpression::Parser {
 public:
  explicit Parser(std::string_view text) : tokens_{tokens_of(text)} {}

  std::optional<PlainExpression> read() {
    if (tokens_.size() > kMostPlainTokens || !read_above(0) || next_ < tokens_.size())
      return std::nullopt;
    return std::move(read_);
  }

 private:
  using Kind = Operand::Kind;

  struct Infix {
    std::string_view token;
    Step step;
    int precedence;
  };
  static constexpr std::array kInfixes{
      Infix{"or", Step::Or, 1},      Infix{"and", Step::And, 2},    Infix{"==", Step::Equal, 3},
      Infix{"~=", Step::Unequal, 3}, Infix{"<", Step::Less, 3},     Infix{"<=", Step::AtMost, 3},
      Infix{">", Step::Greater, 3},  Infix{">=", Step::AtLeast, 3}, Infix{"..", Step::Join, 4}};

  [[nodiscard]] std::string_view peek() const {
    return next_ < tokens_.size() ? tokens_[next_] : "";
  }

  std::string_view take() {
    const std::string_view token = peek();
    ++next_;
    return token;
  }

  [[nodiscard]] std::size_t last() const { return read_.nodes_.size() - 1; }

  bool read_above(int precedence) {
    if (!read_operand()) return false;
    while (true) {
      const auto* const infix = std::ranges::find(kInfixes, peek(), &Infix::token);
      if (infix == kInfixes.end() || infix->precedence <= precedence) return true;
      take();
      const std::size_t left = last();
      if (!read_above(infix->precedence)) return false;
      read_.nodes_.push_back({.step = infix->step, .left = left, .right = last()});
    }
  }

  bool read_operand() {
    const std::string_view token = take();
    if (token == "(") return read_above(0) && take() == ")";
    if (token == "not") {
      if (!read_operand()) return false;
      read_.nodes_.push_back({.step = Step::Not, .left = last()});
      return true;
    }
    if (token == "row") {
      if (take() != ".") return false;
      read_.nodes_.push_back({.step = Step::Column, .operand = {.text = take()}});
      return true;
    }
    read_.nodes_.push_back({.operand = constant_of(token)});
    return read_.nodes_.back().operand.kind != Kind::LeftToLua;
  }

  static Operand constant_of(std::string_view token) {
    if (token == "nil" || token == "null") return {Kind::Nil};
    if (token == "true" || token == "false") return {Kind::Boolean, token.substr(0, 1)};
    if (is_quoted(token) && token.find('\\') == std::string_view::npos)
      return {Kind::String, token.substr(1, token.size() - 2)};
    const std::size_t point = token.find('.');
    if (token.size() > kLongestPlainNumeral || !is_plain_integer(token.substr(0, point))) return {};
    if (point == std::string_view::npos) return {Kind::Integer, token};
    const std::string_view fraction = token.substr(point + 1);
    if (fraction.empty() || !std::ranges::all_of(fraction, is_digit)) return {};
    return {Kind::Fraction, token};
  }

  std::vector<std::string_view> tokens_;
  std::size_t next_ = 0;
  PlainExpression read_;
};

class PlainExpression::Run {
 public:
  Run(const std::vector<Node>& nodes, const ShapePlan& plan, Row row, Arena& arena)
      : nodes_{nodes}, plan_{plan}, row_{row}, arena_{arena} {}

  Operand value_of(const Node& node) {
    if (node.step == Step::Constant) return node.operand;
    if (node.step == Step::Column) return column(node.operand.text);
    const Operand left = value_of(nodes_[node.left]);
    if (left.kind == Kind::LeftToLua) return {};
    if (node.step == Step::Not) return boolean(!is_true(left));
    if (node.step == Step::Or || node.step == Step::And)
      return is_true(left) == (node.step == Step::Or) ? left : value_of(nodes_[node.right]);
    const Operand right = value_of(nodes_[node.right]);
    if (right.kind == Kind::LeftToLua) return {};
    if (node.step == Step::Join) return joined(left, right);
    if (node.step == Step::Equal || node.step == Step::Unequal)
      return equality(left, node.step, right);
    return ordering(left, node.step, right);
  }

 private:
  using Kind = Operand::Kind;

  static Operand boolean(bool truth) { return {Kind::Boolean, truth ? "t" : "f"}; }

  static bool is_true(const Operand& operand) {
    return operand.kind != Kind::Nil && (operand.kind != Kind::Boolean || operand.text == "t");
  }

  static bool is_number(const Operand& operand) {
    return operand.kind >= Kind::Integer && operand.kind <= Kind::Fraction;
  }

  static Operand equality(const Operand& left, Step step, const Operand& right) {
    if (left.kind == Kind::Nil || right.kind == Kind::Nil)
      return boolean((left.kind == right.kind) == (step == Step::Equal));
    if (left.kind != right.kind || (is_number(left) && left.kind != Kind::Integer)) return {};
    return boolean((left.text == right.text) == (step == Step::Equal));
  }

  static Operand ordering(const Operand& left, Step step, const Operand& right) {
    if (!is_number(left) || !is_number(right)) return {};
    const std::strong_ordering order = compare_decimals(left.text, right.text);
    if (std::is_eq(order)) return boolean(step == Step::AtMost || step == Step::AtLeast);
    return boolean(std::is_lt(order) == (step == Step::Less || step == Step::AtMost));
  }

  Operand joined(const Operand& left, const Operand& right) {
    const auto has_text = [](const Operand& operand) {
      return operand.kind >= Kind::Integer && operand.kind != Kind::Fraction;
    };
    const std::size_t size = left.text.size() + right.text.size();
    if (!has_text(left) || !has_text(right) || size > kLongestPlainValue) return {};
    const std::span<char> text = arena_.make<char>(size);
    std::ranges::copy(right.text, std::ranges::copy(left.text, text.begin()).out);
    return {Kind::String, {text.data(), size}};
  }

  Operand column(std::string_view name) {
    const auto found = plan_.inputs.find(name);
    if (found == plan_.inputs.end()) return {};
    const auto& [origin, type] = found->second;
    if (!type) return {Kind::Nil};
    if (row_[origin.column].text().size() > kLongestPlainValue) return {};
    const Value value = shown_value(row_[origin.column], origin,
                                    *plan_.source->columns[origin.column].type, arena_);
    if (!value.has_text()) return {value.is_known() ? Kind::Nil : Kind::LeftToLua};
    switch (type->kind) {
      case TypeKind::Bool: return boolean(value.text() == "t");
      case TypeKind::Integer:
        return {is_plain_integer(value.text()) ? Kind::Integer : Kind::LeftToLua, value.text()};
      case TypeKind::Numeric: return {Kind::Decimal, value.text()};
      case TypeKind::Float:
      case TypeKind::Json: return {};
      default: return {Kind::String, value.text()};
    }
  }

  const std::vector<Node>& nodes_;
  const ShapePlan& plan_;
  Row row_;
  Arena& arena_;
};

std::optional<PlainExpression> PlainExpression::read(std::string_view text) {
  return Parser{text}.read();
}

std::optional<Value> PlainExpression::run(const Type& type, const ShapePlan& plan, Row row,
                                          Arena& arena) const {
  using Kind = Operand::Kind;
  const auto [kind, text] = Run{nodes_, plan, row, arena}.value_of(nodes_.back());
  if (kind == Kind::Nil) return Value{Value::Kind::Null};
  if (kind == Kind::Boolean && type.kind == TypeKind::Bool) return Value{text == "t" ? "t" : "f"};
  if (kind == Kind::String && type.standard_name == "text" && is_ascii_without_nul(text))
    return Value{arena.copy(text)};
  return std::nullopt;
}

}  // namespace tidemark::lua
