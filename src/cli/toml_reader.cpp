#include "cli/toml_reader.h"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>

#include "cli/expand.h"
#include "core/error.h"

namespace tidemark {
namespace {

// No key lies deeper, and the walk below is recursive.
constexpr int kDeepest = 16;
// A key may be a regular expression. Every path below it repeats it.
constexpr std::size_t kLongestKey = 1024;

class Converter {
 public:
  explicit Converter(std::string file_name) : file_name_{std::move(file_name)} {}

  [[nodiscard]] Setting convert(const toml::node& node, const std::string& key,
                                const std::string& path, int depth) const {
    const std::string origin = fmt::format("{}:{}", file_name_, node.source().begin.line);
    const Setting blame{key, path, origin, std::monostate{}};
    if (depth > kDeepest) blame.reject("is nested too deeply", "remove it");
    return {key, path, origin, content_of(node, blame, path, depth)};
  }

 private:
  [[nodiscard]] Setting::Content content_of(const toml::node& node, const Setting& blame,
                                            const std::string& path, int depth) const {
    if (const toml::table* const table = node.as_table()) {
      Setting::Section section;
      for (const auto& [name, member] : *table) {
        const std::string key{name.str()};
        if (key.size() > kLongestKey) {
          throw UsageError{fmt::format("{}:{}: a key is longer than {} bytes", file_name_,
                                       name.source().begin.line, kLongestKey),
                           "remove it"};
        }
        section.members.push_back(
            convert(member, key, path.empty() ? key : fmt::format("{}.{}", path, key), depth + 1));
      }
      return section;
    }
    if (const toml::array* const array = node.as_array()) {
      Setting::List list;
      for (const toml::node& item : *array) {
        list.push_back(convert(item, "", fmt::format("{}[{}]", path, list.size()), depth + 1));
      }
      return list;
    }
    if (const auto* const text = node.as_string()) {
      if (text->get().find('\0') != std::string::npos) blame.reject("holds a NUL", "remove it");
      return expand_variables(text->get(), blame.key() == "url" || path == "state.store", blame);
    }
    if (const auto* const number = node.as_integer()) return number->get();
    if (const auto* const flag = node.as_boolean()) return flag->get();
    return std::monostate{};
  }

  std::string file_name_;
};

// The offset after the string or the comment that starts at `at`.
std::size_t skip_string_or_comment(std::string_view text, std::size_t at) {
  const char mark = text[at];
  if (mark == '#') return std::min(text.find('\n', at), text.size());
  const std::string end(text.substr(at, 3) == std::string(3, mark) ? 3 : 1, mark);
  for (at += end.size(); at < text.size() && text.substr(at, end.size()) != end; ++at) {
    if (mark == '"' && text[at] == '\\') ++at;
  }
  // A multi-line string may end in quotes of its own.
  return std::min(end.size() == 1 ? at + 1 : text.find_first_not_of(mark, at), text.size());
}

// The library recurses for each part of a dotted key, without a limit.
void refuse_deep_nesting(std::string_view text, const std::string& file_name) {
  int dots = 0;
  int brackets = 0;
  for (std::size_t at = 0; at < text.size();) {
    const char c = text[at];
    if (c == '"' || c == '\'' || c == '#') {
      at = skip_string_or_comment(text, at);
      continue;
    }
    if (c == '\n' || c == ',' || c == '=') dots = 0;
    if (c == ']' || c == '}') --brackets;
    if (c == '[' || c == '{') ++brackets;
    if (c == '.') ++dots;
    if (std::max(dots, brackets) > kDeepest) {
      throw UsageError{
          fmt::format("{}:{}: a key or value is nested too deeply; the limit is {}", file_name,
                      1 + std::ranges::count(text.substr(0, at), '\n'), kDeepest),
          "remove it"};
    }
    ++at;
  }
}

// So that a multi-line string reads the same from a file saved on Windows.
std::string with_unix_line_ends(std::string_view content) {
  std::string text;
  for (std::size_t i = 0; i < content.size(); ++i) {
    if (content.substr(i, 2) != "\r\n") text += content[i];
  }
  return text;
}

}  // namespace

Setting parse_toml(std::string_view content, const std::string& file_name) {
  if (content.starts_with("\xFF\xFE") || content.starts_with("\xFE\xFF") ||
      content.find('\0') != std::string_view::npos) {
    throw UsageError{fmt::format("{} is not UTF-8 text", file_name), "save it as UTF-8"};
  }
  refuse_deep_nesting(content, file_name);
  try {
    return Converter{file_name}.convert(toml::parse(with_unix_line_ends(content)), "", "", 0);
  } catch (const toml::parse_error& error) {
    throw UsageError{fmt::format("{}:{}:{}: {}", file_name, error.source().begin.line,
                                 error.source().begin.column, error.description()),
                     "correct that line; the file must be TOML in UTF-8, with strings in straight "
                     "quotes"};
  }
}

}  // namespace tidemark
