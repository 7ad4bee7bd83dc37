#include "core/regex.h"

#include <regex>

namespace tidemark {

// The library recurses for every character. No name in PostgreSQL is nearly this long.
constexpr std::size_t kLongestRegexText = 1000;

struct Regex::Compiled {
  std::regex expression;
};

std::optional<Regex> Regex::parse(std::string_view text) try {
  if (!is_spelled_as_one(text) || text.size() > kLongestRegexText) return std::nullopt;
  Regex regex;
  regex.compiled_ = std::make_shared<Compiled>(
      Compiled{std::regex{text.begin() + 1, text.end() - 1, std::regex::icase}});
  return regex;
} catch (const std::regex_error&) {
  return std::nullopt;
}

bool Regex::matches(std::string_view name) const {
  return name.size() <= kLongestRegexText &&
         std::regex_match(name.begin(), name.end(), compiled_->expression);
}

}  // namespace tidemark
