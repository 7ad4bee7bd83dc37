#include "cli/import/quarkus_expressions.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "core/error.h"
#include "core/text.h"

namespace tidemark::importing {
namespace {

constexpr int kMostReferences = 100;

// Quarkus looks for db.password in DB_PASSWORD.
std::string quarkus_variable(std::string name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (std::ranges::all_of(name, is_plain)) return name;
  for (char& c : name) {
    const auto byte = static_cast<unsigned char>(c);
    c = is_plain(byte) ? static_cast<char>(std::toupper(byte)) : '_';
  }
  return name;
}

// The length of the expression that `text` starts with, or 0. Its default may hold others.
std::size_t expression_size(std::string_view text) {
  if (!text.starts_with("${")) return 0;
  std::size_t depth = 0;
  for (std::size_t i = 1; i < text.size(); ++i) {
    if (text[i] == '{') ++depth;
    if (text[i] == '}' && --depth == 0) return i + 1;
  }
  return 0;
}

class Expansion {
 public:
  explicit Expansion(const PropertyMap& properties) : properties_{properties} {}

  std::string of(const std::string& property) {
    std::string text;
    for (std::string_view rest = properties_.at(property); !rest.empty();) {
      if (const std::size_t size = expression_size(rest); size > 0) {
        text += reference(std::string{rest.substr(2, rest.find_first_of(":}") - 2)}, property);
        rest.remove_prefix(size);
        continue;
      }
      if (rest.starts_with("$$") || rest.starts_with("\\$")) rest.remove_prefix(1);
      text += rest.front();
      rest.remove_prefix(1);
    }
    return text;
  }

 private:
  std::string reference(const std::string& name, const std::string& property) {
    if (name == property || !properties_.contains(name))
      return fmt::format("${{env:{}}}", quarkus_variable(name));
    if (++references_ > kMostReferences) {
      throw UsageError{fmt::format("{} refers to properties in a circle, or to more than {}",
                                   one_line(property), kMostReferences),
                       "write its value out"};
    }
    return of(name);
  }

  const PropertyMap& properties_;
  int references_ = 0;
};

}  // namespace

PropertyMap with_expressions_expanded(const PropertyMap& properties) {
  PropertyMap expanded;
  for (const auto& property : properties)
    expanded[property.first] = Expansion{properties}.of(property.first);
  return expanded;
}

}  // namespace tidemark::importing
