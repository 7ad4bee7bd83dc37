#include "transform/hidden_values.h"

#include <algorithm>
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
  // The path's names stand for no other spellings.
  bool is_literal;
  // Null unless the path is being tried out.
  PathReach* reach = nullptr;
};

// Two spellings of one path would both find a member, and mask it twice or in the other's way.
Treatment treatment_of(const JsonHiding& hiding, const ShapePlan::Origin& origin,
                       const Type& type) {
  const auto is_alike = [](const auto& one, const auto& other) {
    return one && other ? is_spelled_alike(*one, *other) : one == other;
  };
  const auto is_rival = [&](const JsonHiding& other) {
    return (hiding.mask || other.mask) && &other != &hiding &&
           std::ranges::equal(hiding.path, other.path, is_alike) && hiding.path != other.path;
  };
  return {hiding.mask, type.source_name == kBson,
          std::ranges::any_of(origin.json_hidings, is_rival)};
}

// A hash gives way to a later rule for the same path, which might otherwise hash the hash.
bool is_overruled(const JsonHiding& hiding, std::span<const JsonHiding> later) {
  return hiding.mask && hiding.mask->kind == Mask::Kind::Hash &&
         std::ranges::count(later, hiding.path, &JsonHiding::path) > 0;
}

bool spells_name(std::string_view quoted, std::string_view name) {
  return quoted.find('\\') == std::string_view::npos ? quoted.substr(1, quoted.size() - 2) == name
                                                     : unquoted_json(quoted) == name;
}

// An object that has the very name shows that its other spellings mean something else.
bool takes_other_spellings(std::span<const std::string_view> parts,
                           const std::optional<std::string>& step, Treatment how) {
  if (!step || how.is_literal) return false;
  for (std::size_t i = 0; i < parts.size(); i += 2) {
    if (spells_name(parts[i], *step)) return false;
  }
  return true;
}

// A member's name may itself be data, so only one that is all but the path's own is kept.
void note_reach(std::string_view quoted, Steps path, bool is_on_path, PathReach& reach) {
  constexpr std::size_t kMostEdits = 2;
  constexpr std::size_t kMostNames = 3;
  const std::size_t steps_left = path.size() - (is_on_path ? 1 : 0);
  if (steps_left < reach.steps_left) reach = {steps_left};
  if (is_on_path || steps_left > reach.steps_left || reach.near_names.size() == kMostNames) return;
  const std::string wanted = ascii_lower(path.front().value_or(""));
  const std::string name = unquoted_json(quoted);
  if (std::max(wanted.size(), name.size()) - std::min(wanted.size(), name.size()) > kMostEdits)
    return;
  if (edit_distance(wanted, ascii_lower(name)) <= std::min(kMostEdits, wanted.size() / 2))
    reach.near_names.insert(name);
}

bool leads_through(std::string_view quoted, Steps path, bool is_lenient, PathReach* reach) {
  const std::optional<std::string>& step = path.front();
  const bool is_on_path = !step || (is_lenient ? is_spelled_alike(unquoted_json(quoted), *step)
                                               : spells_name(quoted, *step));
  if (reach != nullptr) note_reach(quoted, path, is_on_path, *reach);
  return is_on_path;
}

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
  const bool is_lenient = is_object && takes_other_spellings(parts, path.front(), how);
  const char* after_last = parts.empty() ? item.begin() + 1 : parts.front().begin();
  out.append(item.begin(), after_last);
  const std::size_t first_at = out.size();
  for (std::size_t i = 0; i + stride <= parts.size(); i += stride) {
    const std::string_view value = parts[i + stride - 1];
    const char* const start = std::exchange(after_last, value.data() + value.size());
    const bool is_on_path = is_object && leads_through(parts[i], path, is_lenient, how.reach);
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
    const std::span hidings{origin.json_hidings};
    for (std::size_t i = 0; i < hidings.size() && value.has_text(); ++i) {
      const JsonHiding& hiding = hidings[i];
      if (is_overruled(hiding, hidings.subspan(i + 1))) continue;
      text.clear();
      write_hidden(trim(value.text()), hiding.path, treatment_of(hiding, origin, type), 0, text);
      value = Value{arena.copy(text)};
    }
  }
  return origin.mask ? masked(value, *origin.mask, arena) : value;
}

void try_paths(Value value, const ShapePlan::Origin& origin, const Type& type,
               std::vector<PathReach>& reaches) {
  if (!value.has_text() || (type.kind != TypeKind::Json && !is_json(value.text()))) return;
  reaches.resize(origin.json_hidings.size());
  for (std::size_t i = 0; i < reaches.size(); ++i) {
    if (reaches[i].is_whole()) continue;
    Treatment how = treatment_of(origin.json_hidings[i], origin, type);
    how.reach = &reaches[i];
    std::string unused;
    write_hidden(trim(value.text()), origin.json_hidings[i].path, how, 0, unused);
  }
}

}  // namespace tidemark
