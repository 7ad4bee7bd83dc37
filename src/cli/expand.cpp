#include "cli/expand.h"

#include <fmt/core.h>

#include "core/text.h"
#include "os/process.h"

namespace tidemark {
namespace {

constexpr auto kNowhere = std::string_view::npos;

std::string escape_for_keyword_string(std::string_view value) {
  std::string escaped;
  for (const char c : value) {
    if (std::string_view{"\\' \t\r\n\f\v"}.find(c) != kNowhere) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

bool is_inside_keyword_value(std::string_view before) {
  bool in_value = false;
  bool quoted = false;
  for (std::size_t i = 0; i < before.size(); ++i) {
    const char c = before[i];
    if (c == '\\') ++i;
    if (c == '\'') quoted = !quoted;
    if (!quoted && (c == '=' || (c == ' ' && !trim(before.substr(0, i)).ends_with('=')))) {
      in_value = c == '=';
    }
  }
  return in_value;
}

// `before` has been expanded, and `after` has not.
std::string escape_in_place(std::string_view before, const std::string& value,
                            std::string_view after) {
  const auto scheme_end = before.find("://");
  if (scheme_end == kNowhere || before.find('=') < scheme_end) {
    const bool is_path = before.find(':') < before.find('=');
    return !is_path && is_inside_keyword_value(before) ? escape_for_keyword_string(value) : value;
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
