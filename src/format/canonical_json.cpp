#include "format/canonical_json.h"

#include <map>

#include "core/text.h"
#include "format/json_members.h"
#include "format/json_text.h"

namespace tidemark {
namespace {

// Deeper than any document that MongoDB stores.
constexpr int kDeepestCanonical = 256;

void write_canonical(std::string_view item, int depth, std::string& out);

void write_canonical_members(std::string_view object, int depth, std::string& out) {
  const std::vector<std::string_view> parts = split_json(object);
  std::map<std::string, std::string_view> members;
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2)
    members[unquoted_json(parts[i])] = parts[i + 1];
  out += '{';
  for (const auto& [name, value] : members) {
    if (out.back() != '{') out += ',';
    (out += json_string(name)) += ':';
    write_canonical(value, depth + 1, out);
  }
  out += '}';
}

void write_canonical(std::string_view item, int depth, std::string& out) {
  if (item.starts_with('{') && depth < kDeepestCanonical) {
    write_canonical_members(item, depth, out);
  } else if (item.starts_with('[') && depth < kDeepestCanonical) {
    out += '[';
    for (const std::string_view element : split_json(item)) {
      if (out.back() != '[') out += ',';
      write_canonical(element, depth + 1, out);
    }
    out += ']';
  } else if (item.starts_with('"')) {
    out += json_string(unquoted_json(item));
  } else {
    out += item;
  }
}

}  // namespace

std::string canonical_json(std::string_view text) {
  if (!is_json(text)) return std::string{text};
  std::string out;
  write_canonical(trim(text), 0, out);
  return out;
}

}  // namespace tidemark
