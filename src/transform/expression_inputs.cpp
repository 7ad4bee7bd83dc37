#include "transform/expression_inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "core/digest.h"
#include "core/text.h"

namespace tidemark {
namespace {

// A mask's text may be a secret key, so only an HMAC under it goes into a digest.
std::string effect_of_mask(const std::optional<Mask>& mask) {
  if (!mask) return "-";
  return fmt::format("{}:{}", static_cast<int>(mask->kind), hex(hmac_sha256(mask->text, "shape")));
}

std::string hiding_of_input(const ShapePlan::Origin& origin) {
  std::string text = effect_of_mask(origin.mask);
  for (const JsonHiding& hiding : origin.json_hidings) {
    for (const auto& step : hiding.path) text += step ? quote_identifier(*step) : "*";
    text += effect_of_mask(hiding.mask);
  }
  return text;
}

}  // namespace

std::vector<const Expression*> expressions_of(const ShapePlan& plan) {
  std::vector<const Expression*> expressions;
  expressions.reserve(plan.filters.size());
  for (const auto& filter : plan.filters) expressions.push_back(filter.get());
  for (const ShapePlan::Origin& origin : plan.origins) {
    if (origin.computed) expressions.push_back(origin.computed->value.get());
  }
  return expressions;
}

std::set<std::size_t> inputs_beyond_key(const Expression& expression, const ShapePlan& plan) {
  const bool may_read_any = !expression.names_all_it_reads;
  std::set<std::size_t> columns;
  for (const auto& [name, input] : plan.inputs) {
    if (input.type && (may_read_any || expression.row_columns.contains(name)) &&
        std::ranges::count(plan.source->key, input.origin.column) == 0)
      columns.insert(input.origin.column);
  }
  return columns;
}

std::string digest_of_expressions(const ShapePlan& plan) {
  std::set<std::string> parts;
  for (const Expression* const expression : expressions_of(plan)) {
    std::string text = quote_identifier(expression->setting.string());
    for (const auto& [name, input] : plan.inputs) {
      if (expression->may_read(name))
        text += quote_identifier(name) + hiding_of_input(input.origin);
    }
    for (const ShapePlan::Origin& origin : plan.origins) {
      if (origin.computed && origin.computed->value.get() == expression)
        text += quote_identifier(origin.computed->name) + origin.computed->type->name;
    }
    parts.insert(text);
  }
  if (parts.empty()) return "";
  return hex(sha256(join(std::vector<std::string>{parts.begin(), parts.end()})).substr(0, 8));
}

}  // namespace tidemark
