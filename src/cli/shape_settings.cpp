#include "cli/shape_settings.h"

#include <algorithm>
#include <array>
#include <limits>
#include <span>

#include "core/name_settings.h"
#include "transform/lua/expression_text.h"

namespace tidemark {
namespace {

struct ComputedType {
  std::string_view name;
  TypeKind kind;
  std::string_view full_name;
  std::string_view standard_name;
};

constexpr std::array kComputedTypes{
    ComputedType{"text", TypeKind::Text, "text", "text"},
    ComputedType{"boolean", TypeKind::Bool, "boolean", "bool"},
    ComputedType{"integer", TypeKind::Integer, "integer", "int4"},
    ComputedType{"bigint", TypeKind::Integer, "bigint", "int8"},
    ComputedType{"numeric", TypeKind::Numeric, "numeric", "numeric"},
    ComputedType{"double precision", TypeKind::Float, "double precision", "float8"},
    ComputedType{"json", TypeKind::Json, "json", "json"},
    ComputedType{"uuid", TypeKind::Text, "uuid", "uuid"},
    ComputedType{"date", TypeKind::Date, "date", "date"},
    ComputedType{"timestamp", TypeKind::LocalTimestamp, "timestamp without time zone", "timestamp"},
    ComputedType{"timestamptz", TypeKind::UtcTimestamp, "timestamp with time zone", "timestamptz"},
};

Mask read_mask(const Setting& setting) {
  constexpr std::string_view kFix =
      R"(write "null", "blank", { constant = "TEXT" }, { replace = "TEXT" } or )"
      R"({ hash = "${SECRET}" }, and put a path in quotes, as in "profile.card" = "null")";
  if (!setting.is_section()) {
    if (setting.string() == "blank") return {Mask::Kind::Blank};
    if (setting.string() != "null") setting.reject("is not a mask", kFix);
    return {};
  }
  if (setting.members().size() != 1) setting.reject("is not a mask", kFix);
  const Setting& how = setting.members().front();
  if (how.key() == "hash") return {Mask::Kind::Hash, how.nonempty_string()};
  if (how.key() == "replace") return {Mask::Kind::Replace, how.string()};
  if (how.key() != "constant") setting.reject("is not a mask", kFix);
  return {Mask::Kind::Constant, how.string()};
}

OpSet read_operations(const Setting& list) {
  OpSet operations{};
  for (const Setting& item : list.list()) {
    operations.add(
        static_cast<Op>(item.one_of({"read", "insert", "update", "delete", "truncate"})));
  }
  return operations;
}

// Cuts at each dot outside quotes, and drops each [*], since arrays are looked through anyway.
std::vector<std::string> split_path(std::string_view text) {
  std::vector<std::string> parts{""};
  for (char quote = 0; !text.empty(); text.remove_prefix(1)) {
    const char c = text.front();
    if (quote == 0 && text.starts_with("[*]")) {
      text.remove_prefix(2);
    } else if (quote == 0 && c == '.') {
      parts.emplace_back();
    } else {
      if (c == quote || (quote == 0 && (c == '"' || c == '`'))) quote = c == quote ? '\0' : c;
      parts.back() += c;
    }
  }
  return parts;
}

// If `text` is COLUMN.PATH, adds a JsonHiding to the rule and returns true.
bool add_json_hiding(std::string_view text, std::optional<Mask> mask, const Setting& blame,
                     ShapeRule& rule) {
  const std::vector<std::string> parts = split_path(text);
  if (Regex::is_spelled_as_one(text) || parts.size() == 1) return false;
  JsonHiding hiding{.mask = std::move(mask), .text = std::string{text}};
  for (const std::string& part : std::span{parts}.subspan(1)) {
    const bool is_bare = !part.empty() && part.find_first_of("\"`[]*") == std::string::npos;
    const auto name = part.starts_with('"') ? parse_identifier(part) : std::nullopt;
    if (!is_bare && !name && part != "*") {
      blame.reject(
          "is not a path",
          R"(write COLUMN.member.member, with * for any member and "quotes" around odd names)");
    }
    hiding.path.push_back(is_bare ? part : name);
  }
  rule.json_hidings.emplace_back(NamePattern{read_column_name(parts.front(), blame)},
                                 std::move(hiding));
  return true;
}

std::shared_ptr<const Expression> read_expression(const Setting& setting, bool is_for_mirror) {
  auto expression = lua::read_expression(setting);
  if (is_for_mirror && expression->reads_change) {
    setting.reject("uses op or old, so a load could not give this mirror the same rows",
                   "use only row here, or send the changes to a sink that keeps a log");
  }
  return expression;
}

ComputedColumn read_computed(const Setting& column, bool is_for_mirror) {
  constexpr std::string_view kFix = R"(write { type = "text", value = "EXPRESSION" })";
  if (!column.is_section() || column.key().empty()) column.reject("is not a computed column", kFix);
  column.allow_only({"type", "value"});
  const Setting* const type = column.find("type");
  const Setting* const value = column.find("value");
  if (type == nullptr || value == nullptr) column.reject("lacks its type or its value", kFix);
  std::vector<std::string_view> names(kComputedTypes.size());
  std::ranges::transform(kComputedTypes, names.begin(), &ComputedType::name);
  const ComputedType& chosen = kComputedTypes.at(type->one_of(names));
  return {column.key(),
          std::make_shared<Type>(Type{.kind = chosen.kind,
                                      .name = std::string{chosen.full_name},
                                      .standard_name = std::string{chosen.standard_name}}),
          read_expression(*value, is_for_mirror)};
}

void mark_rare_path(const Setting& item, ShapeRule& rule) {
  bool is_listed = false;
  for (auto& [column, hiding] : rule.json_hidings) {
    if (hiding.text == item.string()) is_listed = hiding.is_rare = true;
  }
  if (!is_listed)
    item.reject("is no path of this rule", "write it exactly as in exclude or mask, or remove it");
}

void read_hiding(const Setting& section, ShapeRule& rule) {
  if (const auto* s = section.find("include")) rule.include = read_column_patterns(*s);
  if (const auto* s = section.find("exclude")) {
    if (s->list().empty()) s->reject("is empty", "list at least one, or remove the key");
    for (const Setting& item : s->list()) {
      if (!add_json_hiding(item.string(), std::nullopt, item, rule))
        rule.exclude.push_back(read_column_pattern(item.string(), item));
    }
  }
  section.read_flag("exclude_keeps_key", rule.exclude_keeps_key);
  if (const auto* s = section.find("mask")) {
    for (const Setting& column : s->members()) {
      const Mask mask = read_mask(column);
      if (!add_json_hiding(column.key(), mask, column, rule))
        rule.masks.emplace_back(read_column_pattern(column.key(), column), mask);
    }
  }
}

}  // namespace

ShapeRule read_shape_rule(const Setting& section, bool is_for_mirror) {
  section.allow_only({"tables", "include", "exclude", "exclude_keeps_key", "rename", "mask", "key",
                      "operations", "changed", "where", "compute", "rebind", "rare"});
  ShapeRule rule;
  if (const auto* s = section.find("tables")) rule.tables = read_patterns(*s);
  read_hiding(section, rule);
  if (const auto* s = section.find("rare")) {
    for (const Setting& item : s->list()) mark_rare_path(item, rule);
  }
  if (const auto* s = section.find("key")) rule.key = read_column_patterns(*s);
  if (const auto* s = section.find("operations")) rule.operations = read_operations(*s);
  if (const auto* s = section.find("rename")) {
    for (const Setting& column : s->members())
      rule.rename[read_column_name(column.key(), column)] = column.nonempty_string();
  }
  if (const auto* s = section.find("changed")) {
    if (is_for_mirror)
      s->reject("would leave this mirror stale in its other columns",
                "remove it, and use include to send fewer columns");
    rule.changed = read_column_patterns(*s);
  }
  if (const auto* s = section.find("where")) rule.where = read_expression(*s, is_for_mirror);
  if (const auto* s = section.find("compute")) {
    for (const Setting& column : s->members())
      rule.computed.push_back(read_computed(column, is_for_mirror));
  }
  if (const auto* s = section.find("rebind")) {
    for (const Setting& column : s->members()) {
      rule.rebind[read_column_name(column.key(), column)] =
          static_cast<int>(column.count(1, std::numeric_limits<int>::max()));
    }
  }
  return rule;
}

}  // namespace tidemark
