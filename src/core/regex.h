#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace tidemark {

// A regular expression between slashes, in ECMAScript's syntax. As in Debezium's lists, it must
// match a whole name, and ignores case. Cheap to copy, and safe to share between threads.
class Regex {
 public:
  static bool is_spelled_as_one(std::string_view text) {
    return text.size() > 2 && text.starts_with('/') && text.ends_with('/');
  }
  static std::optional<Regex> parse(std::string_view text);

  [[nodiscard]] bool matches(std::string_view name) const;
  // Returns `replacement` with $1 or ${group} filled in, or nothing if `name` does not match.
  [[nodiscard]] std::optional<std::string> replace(std::string_view name,
                                                   std::string_view replacement) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

// One name exactly, or all that a regular expression matches.
struct NamePattern {
  std::string name;
  std::optional<Regex> regex;

  [[nodiscard]] bool matches(std::string_view text) const {
    return regex ? regex->matches(text) : text == name;
  }
};

}  // namespace tidemark
