#include "config/shape_plan.h"
#include "config/table_rules.h"
#include "core/digest.h"
#include "core/text.h"

namespace tidemark {
namespace {

std::string path_text(const JsonHiding& hiding) {
  std::string text;
  for (const auto& step : hiding.path) text += step ? quote_identifier(*step) : "*";
  return text;
}

}  // namespace

// The digest covers an HMAC under each mask's text and not the text, which may be a secret key.
std::string digest_of_rules(const std::vector<ShapeRule>& rules, const Table& table) {
  // In the order of Mask::Kind.
  constexpr std::string_view kMaskLabels = "nchbp";
  std::string text;
  const auto add = [&](char label, const std::vector<NamePattern>& patterns) {
    for (const NamePattern& pattern : patterns) text += label + quote_identifier(pattern.name);
  };
  const auto add_mask = [&](const NamePattern& pattern, const Mask& mask) {
    const NamePattern effect{hmac_sha256(mask.text, "shape")};
    add(kMaskLabels[static_cast<std::size_t>(mask.kind)], {pattern, effect});
  };
  const auto add_expression = [&](char label, const Expression& expression) {
    add(label,
        {{expression.setting.string()}, {expression.reads_table_name ? table.name.text() : ""}});
  };
  const TableRules applying{rules, table};
  for (const ShapeRule& rule : applying.all()) {
    add('i', rule.include);
    add(rule.exclude_keeps_key ? 'E' : 'e', rule.exclude);
    add('k', rule.key);
    for (const auto& [from, to] : rule.rename) add('r', {{from}, {to}});
    for (const auto& [pattern, mask] : rule.masks) add_mask(pattern, mask);
    for (const auto& [pattern, hiding] : rule.json_hidings) {
      add('J', {pattern, {path_text(hiding)}});
      if (hiding.mask) add_mask(pattern, *hiding.mask);
    }
    if (rule.where) add_expression('w', *rule.where);
    for (const ComputedColumn& column : rule.computed) {
      add('v', {{column.name}, {column.type->name}});
      add_expression('=', *column.value);
    }
  }
  return text.empty() ? "" : hex(sha256(text)).substr(0, 16);
}

}  // namespace tidemark
