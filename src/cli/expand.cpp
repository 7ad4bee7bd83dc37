#include "cli/expand.h"

#include <fmt/core.h>

#include <cstdint>

#include "core/text.h"
#include "os/process.h"

namespace tidemark {
namespace {

constexpr auto kNowhere = std::string_view::npos;
constexpr std::string_view kSpaces = " \t\r\n\f\v";
constexpr std::size_t kLongestConnectionString = 65536;

std::string escape_for_keyword_string(std::string_view value) {
  std::string escaped;
  for (const char c : value) {
    if (c == '\\' || c == '\'' || kSpaces.find(c) != kNowhere) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

enum class KeywordPlace : std::uint8_t { Keyword, ValueStart, Value };

// Where libpq's parser stands after this much of a keyword string.
KeywordPlace place_after(std::string_view before) {
  KeywordPlace place = KeywordPlace::Keyword;
  bool quoted = false;
  for (std::size_t i = 0; i < before.size(); ++i) {
    const char c = before[i];
    const bool is_space = kSpaces.find(c) != kNowhere;
    if (place == KeywordPlace::Keyword) {
      if (c == '=') place = KeywordPlace::ValueStart;
      continue;
    }
    if (place == KeywordPlace::ValueStart && !is_space) {
      place = KeywordPlace::Value;
      quoted = c == '\'';
    } else if (place == KeywordPlace::Value && (quoted ? c == '\'' : is_space)) {
      place = KeywordPlace::Keyword;
    }
    if (c == '\\') ++i;
  }
  return place;
}

// `before` has been expanded, and `after` has not.
std::string escape_in_place(std::string_view before, const std::string& value,
                            std::string_view after) {
  const auto scheme_end = before.find("://");
  if (scheme_end == kNowhere || before.find('=') < scheme_end) {
    const bool is_path = before.find(':') < before.find('=');
    const KeywordPlace place = is_path ? KeywordPlace::Keyword : place_after(before);
    if (place == KeywordPlace::Keyword) return value;
    // Without quotes, an empty value would be taken to be the next keyword.
    if (value.empty() && place == KeywordPlace::ValueStart && after.find_first_of(kSpaces) == 0)
      return "''";
    return escape_for_keyword_string(value);
  }
  const bool in_credentials =
      before.find_first_of("@/", scheme_end + 3) == kNowhere && after.find('@') < after.find('/');
  const auto parameter = before.find_last_of("?&");
  const bool in_parameter_value = parameter != kNowhere && before.find('=', parameter) != kNowhere;
  return in_credentials || in_parameter_value ? percent_encode(value) : value;
}

}  // namespace

std::string expand_variables(std::string_view text, bool is_connection_string,
                             const Setting& setting) {
  if (is_connection_string && text.size() > kLongestConnectionString)
    setting.reject("is longer than 64KiB", "correct it");
  std::string expanded;
  for (auto open = text.find("${"); open != kNowhere; open = text.find("${")) {
    expanded += text.substr(0, open);
    const bool is_literal = open > 0 && text[open - 1] == '$';
    text.remove_prefix(open + 2);
    if (is_literal) {
      expanded += '{';
      continue;
    }
    const auto close =
        text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
    if (close == 0 || close == kNowhere || text[close] != '}') {
      setting.reject("has a malformed variable", "write ${NAME}, or $${ for a literal ${");
    }
    const std::string name{text.substr(0, close)};
    text.remove_prefix(close + 1);
    const auto value = environment_variable(name);
    if (!value) {
      setting.reject(fmt::format("uses ${{{}}}, which is not set", name),
                     "set that environment variable");
    }
    expanded += is_connection_string ? escape_in_place(expanded, *value, text) : *value;
  }
  return expanded += text;
}

}  // namespace tidemark
