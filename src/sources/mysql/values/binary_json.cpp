#include "sources/mysql/values/binary_json.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>
#include <vector>

#include "core/numbers.h"
#include "core/text.h"
#include "format/json_text.h"
#include "sources/mysql/values/spelling.h"

namespace tidemark::mysql {
namespace {

enum class Tag : std::uint8_t {
  SmallObject = 0,
  LargeObject = 1,
  SmallArray = 2,
  LargeArray = 3,
  Literal = 4,
  Int16 = 5,
  Uint16 = 6,
  Int32 = 7,
  Uint32 = 8,
  Int64 = 9,
  Uint64 = 10,
  Double = 11,
  String = 12,
  // A value of an SQL type.
  Opaque = 15,
};

// The server's own limit is 100.
constexpr int kDeepest = 128;

struct Binary {
  Tag tag = Tag::Literal;
  // From its start on. Only a container or a string says where it ends.
  std::string_view bytes{"\0", 1};

  // The server takes an empty one for null.
  static Binary of(std::string_view document) {
    return document.empty() ? Binary{}
                            : Binary{static_cast<Tag>(document.front()), document.substr(1)};
  }
  [[nodiscard]] bool is_object() const { return tag <= Tag::LargeObject; }
  [[nodiscard]] bool is_container() const { return tag <= Tag::LargeArray; }
};

[[noreturn]] void refuse_json() { throw UnreadableEvent{"a JSON value is malformed"}; }

// A count, a size, where each key is, and where each value is, unless it fits in that place.
template <typename OnMember>
void for_each_member(Binary container, OnMember on_member) {
  const std::size_t width =
      container.tag == Tag::LargeObject || container.tag == Tag::LargeArray ? 4 : 2;
  Bytes entries{container.bytes};
  const std::uint64_t count = entries.number(width);
  const std::string_view whole = Bytes{container.bytes}.take(entries.number(width));
  Bytes keys{entries.take(container.is_object() ? count * (width + 2) : 0)};
  const auto from = [&](std::uint64_t offset) {
    if (offset < 2 * width || offset > whole.size()) refuse_json();
    return whole.substr(offset);
  };
  for (std::uint64_t i = 0; i < count; ++i) {
    std::string_view key;
    if (container.is_object()) {
      Bytes start{from(keys.number(width))};
      key = start.take(keys.number(2));
    }
    const auto tag = static_cast<Tag>(entries.number(1));
    const std::string_view place = entries.take(width);
    const bool is_inline = tag >= Tag::Literal && tag <= (width == 4 ? Tag::Uint32 : Tag::Uint16);
    on_member(key, Binary{tag, is_inline ? place : from(Bytes{place}.number(width))});
  }
}

std::string_view take_counted(Bytes& in) {
  std::uint64_t size = 0;
  for (unsigned shift = 0; shift < 35; shift += 7) {
    const std::uint64_t byte = in.number(1);
    size |= (byte & 0x7FU) << shift;
    if (byte < 0x80) return in.take(size);
  }
  refuse_json();
}

void write_string(Buffer& out, std::string_view text) {
  constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\bfnrt";
  const auto is_plain = [](unsigned char c) { return c != '"' && c != '\\' && c >= 0x20; };
  const auto plain =
      static_cast<std::size_t>(std::ranges::find_if_not(text, is_plain) - text.begin());
  out.append('"');
  out.append(text.substr(0, plain));
  for (const char c : text.substr(plain)) {
    if (is_plain(c)) {
      out.append(c);
    } else if (const std::size_t at = kEscaped.find(c); at != std::string_view::npos) {
      out.append('\\');
      out.append(kLetters[at]);
    } else {
      out.append("\\u00" + hex({&c, 1}));
    }
  }
  out.append('"');
}

void write_json_double(Buffer& out, double number) {
  const Digits digits = digits_of(number);
  const bool has_fraction = digits.point < std::ssize(digits.digits);
  if (digits.point < -14 || (digits.point > 15 && !has_fraction)) {
    out.append(fmt::format("{}e{}", digits.mantissa(), digits.point - 1));
  } else {
    out.append(digits.fixed() + (has_fraction ? "" : ".0"));
  }
}

void write_opaque(Buffer& out, Bytes in) {
  constexpr std::uint64_t kTimestamp = 7;
  constexpr std::uint64_t kDate = 10;
  constexpr std::uint64_t kTime = 11;
  constexpr std::uint64_t kDateTime = 12;
  constexpr std::uint64_t kDecimal = 246;
  const std::uint64_t type = in.number(1);
  Bytes value{take_counted(in)};
  if (type == kDecimal) {
    const auto digits = static_cast<unsigned>(value.number(1));
    write_decimal(out, value, digits, static_cast<unsigned>(value.number(1)));
    return;
  }
  out.append('"');
  if (type == kDate) {
    write_packed_date(out, value.number(8) >> 24U);
  } else if (type == kTime || type == kDateTime || type == kTimestamp) {
    const std::uint64_t raw = value.number(8);
    const bool is_negative = static_cast<std::int64_t>(raw) < 0;
    const std::uint64_t packed = is_negative ? 0 - raw : raw;
    if (is_negative) out.append('-');
    (type == kTime ? write_packed_time : write_packed_date_time)(out, packed >> 24U);
    write_microseconds(out, packed & 0xFFFFFFU, true);
  } else {
    // In lines of 76 characters.
    constexpr std::size_t kBytesInLine = 57;
    out.append(fmt::format("base64:type{}:", type));
    for (std::size_t at = 0; at < value.rest().size(); at += kBytesInLine) {
      if (at > 0) out.append("\\n");
      write_base64(out, value.rest().substr(at, kBytesInLine));
    }
  }
  out.append('"');
}

// A value that edits can reach into. Only the containers on their way are taken apart.
struct Node {
  Binary binary;
  // In the object that holds it.
  std::string key;
  bool is_opened = false;
  std::vector<Node> members;
};

std::vector<Node>& open_members(Node& node) {
  if (!node.binary.is_container()) refuse_json();
  if (!std::exchange(node.is_opened, true)) {
    for_each_member(node.binary, [&](std::string_view key, Binary value) {
      node.members.push_back({value, std::string{key}});
    });
  }
  return node.members;
}

class JsonPrinter {
 public:
  // Members may point at the same bytes, so a malformed document could print without end.
  JsonPrinter(Buffer& out, std::size_t size) : out_{out}, limit_{out.size() + (16 * size) + 64} {}

  void print(const Node& node, int depth = 0) {
    if (depth > kDeepest || out_.size() > limit_) refuse_json();
    if (!node.binary.is_container()) {
      print_scalar(node.binary);
      return;
    }
    const bool is_object = node.binary.is_object();
    bool is_first = true;
    const auto print_member = [&](std::string_view key, const Node& value) {
      if (!std::exchange(is_first, false)) out_.append(", ");
      if (is_object) write_string(out_, key);
      if (is_object) out_.append(": ");
      print(value, depth + 1);
    };
    out_.append(is_object ? '{' : '[');
    if (node.is_opened) {
      for (const Node& member : node.members) print_member(member.key, member);
    } else {
      for_each_member(node.binary,
                      [&](std::string_view key, Binary value) { print_member(key, Node{value}); });
    }
    out_.append(is_object ? '}' : ']');
  }

 private:
  void print_scalar(Binary value) {
    constexpr std::array<std::string_view, 3> kLiterals{"null", "true", "false"};
    Bytes in{value.bytes};
    switch (value.tag) {
      case Tag::Literal: out_.append(kLiterals.at(std::min<std::size_t>(in.number(1), 2))); break;
      case Tag::Int16: out_.append_number(static_cast<std::int16_t>(in.number(2))); break;
      case Tag::Uint16: out_.append_number(in.number(2)); break;
      case Tag::Int32: out_.append_number(static_cast<std::int32_t>(in.number(4))); break;
      case Tag::Uint32: out_.append_number(in.number(4)); break;
      case Tag::Int64: out_.append_number(static_cast<std::int64_t>(in.number(8))); break;
      case Tag::Uint64: out_.append_number(in.number(8)); break;
      case Tag::Double: write_json_double(out_, std::bit_cast<double>(in.number(8))); break;
      case Tag::String: write_string(out_, take_counted(in)); break;
      case Tag::Opaque: write_opaque(out_, in); break;
      default: refuse_json();
    }
  }

  Buffer& out_;
  std::size_t limit_;
};

// One step of a path such as $.a."b c"[2].
struct Leg {
  std::string key;
  std::optional<std::size_t> index;
  // The index counts back from the last.
  bool is_from_end = false;
};

Leg take_index(std::string_view& path) {
  const std::size_t end = path.find(']');
  if (end == std::string_view::npos) refuse_json();
  std::string_view place = path.substr(1, end - 1);
  path.remove_prefix(end + 1);
  const bool is_from_end = place.starts_with("last");
  if (is_from_end) place = place == "last" ? "0" : place.substr(5);
  const auto index = parse_integer<std::size_t>(place);
  if (!index) refuse_json();
  return {"", index, is_from_end};
}

Leg take_leg(std::string_view& path) {
  if (path.starts_with('[')) return take_index(path);
  if (!path.starts_with('.')) refuse_json();
  path.remove_prefix(1);
  const bool is_quoted = path.starts_with('"');
  std::size_t end = is_quoted ? 1 : std::min(path.find_first_of(".["), path.size());
  while (is_quoted && end < path.size() && path[end] != '"') end += path[end] == '\\' ? 2 : 1;
  const std::string_view name = path.substr(0, is_quoted ? end + 1 : end);
  path.remove_prefix(name.size());
  if (!is_quoted) return {std::string{name}};
  const nlohmann::json key = nlohmann::json::parse(name, nullptr, false);
  if (!key.is_string()) refuse_json();
  return {key.get<std::string>()};
}

enum class Edit : std::uint8_t { Replace, Insert, Remove };

void apply_edit(Node& node, Edit edit, std::string_view path, Binary value, int depth) {
  if (path.empty()) {
    node = Node{value, node.key};
    return;
  }
  const Leg leg = take_leg(path);
  if (depth > kDeepest || leg.index.has_value() == node.binary.is_object()) refuse_json();
  auto& members = open_members(node);
  // Keys are in the order of their lengths, and then of their bytes.
  const auto is_before = [&](const auto& member) {
    return std::pair{member.key.size(), std::string_view{member.key}} <
           std::pair{leg.key.size(), std::string_view{leg.key}};
  };
  const std::size_t index =
      leg.is_from_end ? members.size() - 1 - *leg.index : leg.index.value_or(0);
  const auto place =
      leg.index ? members.begin() + static_cast<std::ptrdiff_t>(std::min(index, members.size()))
                : std::ranges::partition_point(members, is_before);
  if (path.empty() && edit == Edit::Insert) {
    members.insert(place, Node{value, leg.key});
  } else if (place == members.end() || place->key != leg.key) {
    refuse_json();
  } else if (path.empty() && edit == Edit::Remove) {
    members.erase(place);
  } else {
    apply_edit(*place, edit, path, value, depth + 1);
  }
}

}  // namespace

void write_json(Buffer& out, std::string_view document) {
  JsonPrinter{out, document.size()}.print(Node{Binary::of(document)});
}

void write_edited_json(Buffer& out, std::string_view document, std::string_view edits) {
  Node root{Binary::of(document)};
  for (Bytes in{edits}; !in.empty();) {
    const auto edit = static_cast<Edit>(in.number(1));
    const std::string_view path = in.packed_text();
    if (edit > Edit::Remove || !path.starts_with('$')) refuse_json();
    apply_edit(root, edit, path.substr(1),
               edit == Edit::Remove ? Binary{} : Binary::of(in.packed_text()), 0);
  }
  JsonPrinter{out, document.size() + edits.size()}.print(root);
}

}  // namespace tidemark::mysql
