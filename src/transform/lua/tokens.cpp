#include "transform/lua/tokens.h"

#include <algorithm>
#include <string>

#include "core/numbers.h"

namespace tidemark::lua {
namespace {

bool starts_name(char c) { return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// A comment is a token, and so is each character of white space.
std::size_t token_size(std::string_view text) {
  if (text.starts_with("--")) {
    const std::size_t block = long_bracket_size(text.substr(2));
    return block > 0 ? block + 2 : std::min(text.find_first_of("\r\n"), text.size());
  }
  if (const std::size_t size = long_bracket_size(text); size > 0) return size;
  std::size_t size = 1;
  if (is_quoted(text)) {
    while (text[size] != text.front()) size += text[size] == '\\' ? 2 : 1;
    return size + 1;
  }
  if (is_name(text) || is_numeral(text)) {
    const std::string_view exponent = text.find_first_of("xX") == 1 ? "pP" : "eE";
    const auto goes_on = [&](char last, char c) {
      const bool is_sign = (c == '+' || c == '-') && exponent.find(last) != std::string_view::npos;
      return starts_name(c) || is_digit(c) || (!is_name(text) && (c == '.' || is_sign));
    };
    while (size < text.size() && goes_on(text[size - 1], text[size])) ++size;
    return size;
  }
  for (const std::string_view symbol :
       {"...", "..", "==", "~=", "<=", ">=", "<<", ">>", "//", "::"}) {
    if (text.starts_with(symbol)) return symbol.size();
  }
  return size;
}

}  // namespace

bool is_name(std::string_view token) { return !token.empty() && starts_name(token.front()); }
bool is_quoted(std::string_view token) { return token.starts_with('"') || token.starts_with('\''); }
bool is_numeral(std::string_view text) {
  if (text.starts_with('.')) text.remove_prefix(1);
  return !text.empty() && is_digit(text.front());
}

std::size_t long_bracket_size(std::string_view text) {
  const std::size_t second = text.find_first_not_of('=', 1);
  if (!text.starts_with('[') || second == std::string_view::npos || text[second] != '[') return 0;
  return text.find(']' + std::string(second - 1, '=') + ']') + second + 1;
}

std::vector<std::string_view> tokens_of(std::string_view text) {
  std::vector<std::string_view> tokens;
  while (!text.empty()) {
    const std::string_view token = text.substr(0, token_size(text));
    if (token.front() > ' ' && !token.starts_with("--")) tokens.push_back(token);
    text.remove_prefix(token.size());
  }
  return tokens;
}

}  // namespace tidemark::lua
