#include "cli/import/connector_file.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "format/json_members.h"
#include "format/json_text.h"

namespace tidemark::importing {
namespace {

constexpr std::string_view kBlanks = " \t\f";

std::string_view skip_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
  return skip_blanks(line);
}

bool goes_on(std::string_view line) {
  return (line.size() - (line.find_last_not_of('\\') + 1)) % 2 == 1;
}

// Java's escapes are JSON's, except that an unknown one stands for its own character.
std::string unescape_java(std::string_view text, const std::string& file_name) {
  std::string json;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool escaped = text[i] == '\\' && i + 1 < text.size();
    if (escaped) ++i;
    if (escaped && std::string_view{"tnrfu"}.find(text[i]) != std::string_view::npos) {
      (json += '\\') += text[i];
    } else {
      const std::string quoted = json_string(text.substr(i, 1));
      json += quoted.substr(1, quoted.size() - 2);
    }
  }
  const auto members = read_json_members(fmt::format(R"({{"":"{}"}})", json));
  if (!members) {
    throw UsageError{fmt::format("{} is not UTF-8, or has a malformed \\u escape", file_name),
                     "save it as UTF-8, and double each backslash that stands for itself"};
  }
  return members->front().value.value_or("");
}

PropertyMap parse_java_properties(std::string_view content, const std::string& file_name) {
  PropertyMap properties;
  while (!content.empty()) {
    std::string line{take_line(content)};
    if (line.empty() || line[0] == '#' || line[0] == '!') continue;
    while (goes_on(line)) {
      line.pop_back();
      line += take_line(content);
    }
    std::size_t end = 0;
    while (end < line.size() &&
           std::string_view{"=: \t\f"}.find(line[end]) == std::string_view::npos) {
      end += line[end] == '\\' ? 2 : 1;
    }
    std::string_view value = skip_blanks(std::string_view{line}.substr(std::min(end, line.size())));
    if (value.starts_with('=') || value.starts_with(':')) value = skip_blanks(value.substr(1));
    properties[unescape_java(line.substr(0, end), file_name)] = unescape_java(value, file_name);
  }
  return properties;
}

PropertyMap parse_connector_json(std::string_view content, const std::string& file_name) {
  const auto members = read_json_members(content);
  if (!members) {
    throw UsageError{fmt::format("{} is not a JSON object", file_name),
                     "save what Connect answers to GET /connectors/NAME"};
  }
  const auto config = std::ranges::find(*members, "config", &JsonMember::name);
  const bool wrapped = config != members->end();
  PropertyMap properties =
      wrapped ? parse_connector_json(config->value.value_or(""), file_name) : PropertyMap{};
  for (const auto& [name, value] : *members) {
    if (value && (!wrapped || name == "name")) properties[name] = *value;
  }
  return properties;
}

}  // namespace

PropertyMap parse_connector_file(std::string_view content, const std::string& file_name) {
  if (content.starts_with("\xEF\xBB\xBF")) content.remove_prefix(3);
  if (content.find('\0') != std::string_view::npos) {
    throw UsageError{fmt::format("{} is not UTF-8 text", file_name), "save it as UTF-8"};
  }
  const bool is_json = trim(content).starts_with('{') || trim(content).starts_with('[');
  return is_json ? parse_connector_json(content, file_name)
                 : parse_java_properties(content, file_name);
}

}  // namespace tidemark::importing
