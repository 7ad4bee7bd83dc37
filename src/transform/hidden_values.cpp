#include "transform/hidden_values.h"

#include <utility>

#include "core/digest.h"
#include "core/numbers.h"
#include "core/text.h"
#include "format/bson_values.h"
#include "format/json_members.h"
#include "format/json_text.h"

namespace tidemark {
namespace {

// Each level is scanned anew, so what lies deeper is withheld unread.
constexpr int kDeepestJsonHidden = 64;

using Steps = std::span<const std::optional<std::string>>;

Value masked(Value value, const Mask& mask, Arena& arena) {
  if (value.kind() == Value::Kind::Absent) return value;
  if (mask.kind == Mask::Kind::Null) return Value{Value::Kind::Null};
  if (mask.kind == Mask::Kind::Hash)
    return value.has_text() ? Value{arena.copy(hex(hmac_sha256(mask.text, value.text())))} : value;
  if (mask.kind == Mask::Kind::Replace && value.kind() == Value::Kind::Null) return value;
  return Value{arena.copy(mask.text)};
}

std::string masked_json(std::string_view item, const Mask& mask) {
  if (mask.kind == Mask::Kind::Constant) return json_string(mask.text);
  if (mask.kind == Mask::Kind::Null || item == "null") return "null";
  if (mask.kind == Mask::Kind::Replace) return json_string(mask.text);
  if (mask.kind == Mask::Kind::Hash)
    return json_string(hex(hmac_sha256(mask.text, unquoted_json(item))));
  switch (item.front()) {
    case '"': return R"("")";
    case '{': return "{}";
    case '[': return "[]";
    case 't':
    case 'f': return "false";
    default: return "0";
  }
}

// A blank keeps its BSON type.
std::string_view blank_of(BsonScalar::Kind kind) {
  switch (kind) {
    case BsonScalar::Kind::Long: return R"({"$numberLong":"0"})";
    case BsonScalar::Kind::Decimal: return R"({"$numberDecimal":"0"})";
    case BsonScalar::Kind::Double: return "0.0";
    case BsonScalar::Kind::Date: return R"({"$date":"1970-01-01T00:00:00.000Z"})";
    case BsonScalar::Kind::ObjectId: return R"({"$oid":"000000000000000000000000"})";
    case BsonScalar::Kind::Uuid:
      return R"({"$binary":{"base64":"AAAAAAAAAAAAAAAAAAAAAA==","subType":"04"}})";
  }
  return "null";
}

// An ObjectId hashes as its digits do, so a reference still matches the hashed key that it names.
std::string masked_bson(std::string_view item, const Mask& mask) {
  const auto scalar = read_bson_scalar(item);
  if (mask.kind != Mask::Kind::Blank)
    return scalar ? masked_json(json_string(scalar->text), mask) : masked_json(item, mask);
  if (scalar) return std::string{blank_of(scalar->kind)};
  return is_digit(item.back()) && item.find('.') != std::string_view::npos
             ? "0.0"
             : masked_json(item, mask);
}

// What becomes of the values at a path's end.
struct Treatment {
  // Without one, they are removed.
  const std::optional<Mask>& mask;
  bool is_bson;
};

void write_hidden(std::string_view item, Steps path, Treatment how, int depth, std::string& out);

// Broken JSON, such as what a limit on length has cut short, may still show members. The space
// after a name may be escaped, if that was encoded once more.
bool shows_a_member(std::string_view text) {
  bool follows_quote = false;
  char last = 0;
  for (const char c : text) {
    if (follows_quote && c == ':') return true;
    const std::string_view blanks = last == '\\' ? " \t\r\n\\trn" : " \t\r\n\\";
    follows_quote = c == '"' || (follows_quote && blanks.find(c) != std::string_view::npos);
    last = c;
  }
  return false;
}

std::string_view without_padding(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  text = trim(text);
  while (text.starts_with(kByteOrderMark)) text = trim(text.substr(kByteOrderMark.size()));
  return text;
}

// An application that encodes twice stores its object as a string, and the path means that too.
void write_hidden_in_string(std::string_view item, Steps path, Treatment how, int depth,
                            std::string& out) {
  const OpenedJsonString opened{item};
  const std::string_view inner = without_padding(opened.text());
  if (inner.find_first_of("{[\"") != 0) {
    out += item;
  } else if (!is_json(inner)) {
    out += shows_a_member(inner) ? "null" : item;
  } else {
    std::string shown;
    write_hidden(inner, path, how, depth + 1, shown);
    shown == inner ? out += item : out += opened.with_replaced(inner, shown);
  }
}

// All that stays is copied as it is written, so that a jsonb keeps the server's own spelling.
void write_hidden_in_container(std::string_view item, Steps path, Treatment how, int depth,
                               std::string& out) {
  const bool is_object = item.starts_with('{');
  const std::vector<std::string_view> parts = split_json(item);
  const std::size_t stride = is_object ? 2 : 1;
  const char* after_last = parts.empty() ? item.begin() + 1 : parts.front().begin();
  out.append(item.begin(), after_last);
  const std::size_t first_at = out.size();
  for (std::size_t i = 0; i + stride <= parts.size(); i += stride) {
    const std::string_view value = parts[i + stride - 1];
    const char* const start = std::exchange(after_last, value.data() + value.size());
    const bool is_on_path = is_object && (!path.front() || path.front() == unquoted_json(parts[i]));
    const bool is_target = is_on_path && path.size() == 1;
    if (is_target && !how.mask) continue;
    out.append(out.size() == first_at ? parts[i].begin() : start, value.begin());
    if (is_target && how.mask) {
      out += (how.is_bson ? masked_bson : masked_json)(value, *how.mask);
    } else if (is_on_path || !is_object) {
      write_hidden(value, path.subspan(is_object ? 1 : 0), how, depth + 1, out);
    } else {
      out += value;
    }
  }
  out.append(after_last, item.end());
}

void write_hidden(std::string_view item, Steps path, Treatment how, int depth, std::string& out) {
  // A wrapped value has no members for a * to stand for.
  const bool is_wrapped =
      how.is_bson && !path.front() && item.starts_with('{') && read_bson_scalar(item);
  if (depth > kDeepestJsonHidden) {
    out += "null";
  } else if (item.starts_with('"')) {
    write_hidden_in_string(item, path, how, depth, out);
  } else if (item.starts_with('[') || (item.starts_with('{') && !is_wrapped)) {
    write_hidden_in_container(item, path, how, depth, out);
  } else {
    out += item;
  }
}

}  // namespace

Value shown_value(Value value, const ShapePlan::Origin& origin, const Type& type, Arena& arena) {
  if (value.has_text() && !origin.json_hidings.empty()) {
    if (type.kind != TypeKind::Json && !is_json(value.text())) value = Value{Value::Kind::Null};
    std::string text;
    for (const JsonHiding& hiding : origin.json_hidings) {
      if (!value.has_text()) break;
      text.clear();
      write_hidden(trim(value.text()), hiding.path, {hiding.mask, type.source_name == kBson}, 0,
                   text);
      value = Value{arena.copy(text)};
    }
  }
  return origin.mask ? masked(value, *origin.mask, arena) : value;
}

}  // namespace tidemark
