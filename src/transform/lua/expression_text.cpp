#include "transform/lua/expression_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/numbers.h"
#include "core/units.h"
#include "transform/lua/decimal.h"
#include "transform/lua/sandbox.h"
#include "transform/lua/tokens.h"

namespace tidemark::lua {
namespace {

constexpr std::size_t kLongestExpression = 64 * kKiB;
constexpr std::string_view kEqualizerName = "__equalizer";
constexpr std::string_view kGuardName = "__guard";
constexpr std::array kKeywords{"and",   "break", "do",       "else",  "elseif", "end",
                               "false", "for",   "function", "goto",  "if",     "in",
                               "local", "nil",   "not",      "or",    "repeat", "return",
                               "then",  "true",  "until",    "while", "null"};

// What follows the name at `i` as .member or ["member"].
std::optional<std::string> member_in(const std::vector<std::string_view>& tokens, std::size_t i) {
  const auto at = [&](std::size_t place) { return place < tokens.size() ? tokens[place] : ""; };
  const std::string_view name = at(i + 2);
  if (at(i + 1) == ".") return std::string{name};
  if (at(i + 1) != "[" || !is_quoted(name) || at(i + 3) != "]" ||
      name.find('\\') != std::string_view::npos)
    return std::nullopt;
  return std::string{name.substr(1, name.size() - 2)};
}

// A minus after such a token subtracts. Any other minus negates.
bool ends_operand(std::string_view token) {
  constexpr std::array kEnds{")", "]", "}", "...", "end", "false", "nil", "null", "true"};
  return std::ranges::count(kEnds, token) > 0 || is_numeral(token) || is_quoted(token) ||
         long_bracket_size(token) > 0 ||
         (is_name(token) && std::ranges::count(kKeywords, token) == 0);
}

// Whether Lua would lose digits of the numeral by reading it as a float.
bool needs_decimal(std::string_view numeral) {
  const std::optional<std::string> exact = parse_decimal(numeral);
  return exact && !parse_integer<std::int64_t>(numeral) &&
         std::is_neq(compare_decimals(*exact, decimal_of(std::strtod(exact->c_str(), nullptr))));
}

bool names_all_it_reads(const std::vector<std::string_view>& tokens) {
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const bool is_row =
        (tokens[i] == "row" || tokens[i] == "old") && (i == 0 || tokens[i - 1] != ".");
    if (is_row && !member_in(tokens, i)) return false;
  }
  return true;
}

class ExpressionReader {
 public:
  explicit ExpressionReader(const Setting& setting) : expression_{setting} {}

  Expression read() {
    const std::string& text = expression_.setting.nonempty_string();
    if (text.size() > kLongestExpression)
      expression_.setting.reject("is longer than 64 KiB", "shorten it");
    require_syntax(fmt::format("return {}", text));
    require_syntax(fmt::format("return ({}\n)", text));
    tokens_ = tokens_of(text);
    expression_.names_all_it_reads = names_all_it_reads(tokens_);
    expression_.code = fmt::format(
        "local {}, {}, row, old, op, table, schema = ... local null <const> = nil return (",
        kEqualizerName, kGuardName);
    for (std::size_t i = 0; i < tokens_.size(); ++i) {
      note_locals(i);
      if (is_variable(i)) note_variable(i);
      (expression_.code += code_for(i)) += ' ';
    }
    require_syntax(expression_.code += ')');
    return expression_;
  }

 private:
  [[nodiscard]] std::string_view at(std::size_t i) const {
    return i < tokens_.size() ? tokens_[i] : "";
  }

  void require_syntax(std::string_view chunk) {
    if (const auto error = sandbox_.syntax_error(chunk)) {
      expression_.setting.reject(
          "is not a Lua expression: " + *error,
          "write one value, with == and ~= to compare, .. to join text, and `and`, `or` and `not`");
    }
  }

  // Notes local names. Their scopes are not followed: a stray use fails when it runs.
  void note_locals(std::size_t i) {
    if (at(i) == "function") {
      expression_.has_function = true;
      for (; i < tokens_.size() && at(i) != ")"; ++i) locals_.insert(at(i));
    } else if (at(i) == "local" || at(i) == "for") {
      for (locals_.insert(at(++i)); at(i + 1) == ","; locals_.insert(at(i))) i += 2;
    }
  }

  [[nodiscard]] bool is_variable(std::size_t i) const {
    const std::string_view before = at(i - 1);
    const bool names_field = at(i + 1) == "=" && (before == "{" || before == "," || before == ";");
    const bool is_attribute = before == "<" && at(i + 1) == ">" && at(i) == "const";
    return is_name(at(i)) && std::ranges::count(kKeywords, at(i)) == 0 && !names_field &&
           !is_attribute && before != "." && before != ":" && before != "::" && before != "goto";
  }

  void check_op_compared(std::size_t i) const {
    const std::string_view other = at(i + 2);
    if ((at(i + 1) != "==" && at(i + 1) != "~=") || !is_quoted(other) || at(i + 3) == "..") return;
    for (const Op op : {Op::Read, Op::Insert, Op::Update, Op::Delete}) {
      if (op_name(op) == other.substr(1, other.size() - 2)) return;
    }
    expression_.setting.reject("compares op with what it never is",
                               "write 'read', 'insert', 'update' or 'delete'");
  }

  void note_variable(std::size_t i) {
    std::string name{at(i)};
    const std::optional<std::string> member = member_in(tokens_, i);
    expression_.reads_change |= name == "old" || name == "op";
    expression_.reads_table_name |= name == "table" || name == "schema";
    if (locals_.contains(name)) return;
    if (name == "op") check_op_compared(i);
    if (name == "row" || name == "old") {
      if (member)
        (name == "row" ? expression_.row_columns : expression_.old_columns).insert(*member);
      return;
    }
    if (member) name += '.' + *member;
    if (name == "op" || name == "table" || name == "schema" || sandbox_.knows(name)) return;
    expression_.setting.reject(fmt::format("uses {}, which expressions do not have", name),
                               "write row.NAME for a column and 'TEXT' for a string; "
                               "docs/reference/expressions.md lists the functions");
  }

  [[nodiscard]] std::string code_for(std::size_t i) const {
    const std::string_view token = at(i);
    // An assignment to _ENV would outlast the row, and the guard counts on being used in pairs.
    if (token == "_ENV" || token == kGuardName)
      expression_.setting.reject(fmt::format("uses {}", token), "remove it");
    // See overflow.h.
    if (token == "-" && !ends_operand(at(i - 1)))
      return is_numeral(at(i + 1)) ? "-" : fmt::format("{} ^", kGuardName);
    if (token == "+" || token == "-" || token == "*" || token == "/" || token == "//")
      return fmt::format("{0} {1} {0}", token, kGuardName);
    if (is_numeral(token) && needs_decimal(token)) return fmt::format("decimal '{}'", token);
    // No decimal equals these, so the plain operator will do, and is much faster.
    const bool is_plain_text = is_quoted(at(i + 1)) && at(i + 1).find_first_of("{[") != 1 &&
                               (at(i + 2).empty() || at(i + 2) == ")" || is_name(at(i + 2)));
    const bool is_plain = is_plain_text || at(i + 1) == "nil" || at(i + 1) == "null";
    if ((token != "==" && token != "~=") || is_plain) return std::string{token};
    return fmt::format("| {0} {1} {0} |", kEqualizerName, token);
  }

  Expression expression_;
  Sandbox sandbox_;
  std::vector<std::string_view> tokens_;
  std::set<std::string_view> locals_;
};

}  // namespace

std::shared_ptr<const Expression> read_expression(const Setting& setting) {
  return std::make_shared<Expression>(ExpressionReader{setting}.read());
}

}  // namespace tidemark::lua
