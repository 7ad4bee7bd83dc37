#include "cli/import/connector_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/text.h"
#include "format/json_members.h"
#include "format/json_text.h"
#include "os/json_depth.h"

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
std::string unescape_java(std::string_view text, const std::string& place) {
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
    throw UsageError{fmt::format("{} is not UTF-8, or has a malformed \\u escape", place),
                     "save it as UTF-8, and double each backslash that stands for itself"};
  }
  return members->front().value.value_or("");
}

PropertyMap parse_java_properties(std::string_view content, const std::string& file_name) {
  PropertyMap properties;
  for (std::size_t lines = 1; !content.empty(); ++lines) {
    const std::string place = fmt::format("{}:{}", file_name, lines);
    std::string line{take_line(content)};
    if (line.empty() || line[0] == '#' || line[0] == '!') continue;
    if (line[0] == '{') {
      throw UsageError{fmt::format("{}: JSON starts here, after text that is none", place),
                       "remove what stands around it, such as Markdown fences or HTTP headers"};
    }
    while (goes_on(line)) {
      line.pop_back();
      line += take_line(content);
      ++lines;
    }
    std::size_t end = 0;
    while (end < line.size() &&
           std::string_view{"=: \t\f"}.find(line[end]) == std::string_view::npos) {
      end += line[end] == '\\' ? 2 : 1;
    }
    std::string_view value = skip_blanks(std::string_view{line}.substr(std::min(end, line.size())));
    if (value.starts_with('=') || value.starts_with(':')) value = skip_blanks(value.substr(1));
    properties[unescape_java(line.substr(0, end), place)] = unescape_java(value, place);
  }
  return properties;
}

// Examples in manuals have comments. Spaces take their place, so that lines keep their numbers.
std::string without_json_comments(std::string_view content) {
  std::string text{content};
  bool quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = content.substr(at);
    if (quoted && rest.starts_with('\\')) ++at;
    if (rest.starts_with('"')) quoted = !quoted;
    const bool is_block = rest.starts_with("/*");
    if (quoted || !(is_block || rest.starts_with("//") || rest.starts_with('#'))) continue;
    const auto end = is_block ? rest.find("*/", 2) : rest.find_first_of("\r\n");
    if (is_block && end == std::string_view::npos) break;
    for (const char c : rest.substr(0, is_block ? end + 2 : end)) text[at++] = c == '\n' ? c : ' ';
    --at;
  }
  return text;
}

// The library's own message would repeat what it read last, which may be a password.
void require_json_object(std::string_view text, const std::string& file_name) {
  const auto refuse = [&](std::size_t at, std::string_view problem, std::string_view fix) {
    throw UsageError{fmt::format("{}:{}: this is not a JSON object: {}", file_name,
                                 1 + std::ranges::count(text.substr(0, at), '\n'), problem),
                     fix};
  };
  constexpr std::string_view kSaveIt = "save what Connect answers to GET /connectors/NAME";
  if (const auto at = find_too_deep_json(text))
    refuse(*at, fmt::format("it is nested more than {} deep", kDeepestJson), kSaveIt);
  try {
    if (!nlohmann::json::parse(text).is_object()) refuse(text.find('['), "it is a list", kSaveIt);
  } catch (const nlohmann::json::parse_error& error) {
    const std::size_t at = error.byte - 1;
    if (at >= text.size()) refuse(text.find_last_not_of(" \t\r\n"), "it ends too soon", kSaveIt);
    const std::size_t before = text.substr(0, at).find_last_not_of(" \t\r\n");
    if ((text[at] == '}' || text[at] == ']') && text[before] == ',')
      refuse(before, "nothing follows a comma", "remove that comma");
    refuse(at, "its syntax is wrong",
           "look there, and on the line before, for a missing comma, curly or single quotes, a "
           "backslash that is not doubled, or text that is not UTF-8");
  } catch (const nlohmann::json::out_of_range&) {
    throw UsageError{fmt::format("{} has a number that is out of range", file_name),
                     "put it in quotes"};
  }
}

// Connect refuses a list too. Taken as text, one would be a pattern that hides nothing.
PropertyMap json_properties(std::string_view object, const std::string& file_name) {
  PropertyMap properties;
  const std::vector<std::string_view> parts = split_json(object);
  for (std::size_t i = 0; i < parts.size(); i += 2) {
    const std::string name = unquoted_json(parts[i]);
    if (parts[i + 1].starts_with('[') || parts[i + 1].starts_with('{')) {
      throw UsageError{fmt::format("{}: {} is a list or an object", file_name, one_line(name)),
                       "give one connector's config, with each value as a string, as in \"a,b\""};
    }
    if (parts[i + 1] != "null") properties[name] = unquoted_json(parts[i + 1]);
  }
  return properties;
}

PropertyMap parse_connector_json(std::string_view content, const std::string& file_name) {
  require_json_object(content, file_name);
  PropertyMap outer;
  for (const auto& [name, value] : read_json_members(content).value_or(std::vector<JsonMember>{})) {
    if (value) outer[name] = *value;
  }
  if (!outer.contains("config")) return json_properties(content, file_name);
  const std::string& config = outer["config"];
  if (!config.starts_with('{') || !is_json(config)) {
    throw UsageError{fmt::format("{}: config is not a JSON object", file_name),
                     "save what Connect answers to GET /connectors/NAME"};
  }
  PropertyMap properties = json_properties(config, file_name);
  if (outer.contains("name")) properties["name"] = outer["name"];
  return properties;
}

}  // namespace

PropertyMap parse_connector_file(std::string_view content, const std::string& file_name) {
  if (content.starts_with("\xEF\xBB\xBF")) content.remove_prefix(3);
  if (content.find('\0') != std::string_view::npos) {
    throw UsageError{fmt::format("{} is not UTF-8 text", file_name), "save it as UTF-8"};
  }
  const std::string json = without_json_comments(content);
  return trim(json).starts_with('{') || trim(json).starts_with('[')
             ? parse_connector_json(json, file_name)
             : parse_java_properties(content, file_name);
}

}  // namespace tidemark::importing
