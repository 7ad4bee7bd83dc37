#include "core/text_template.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"

namespace tidemark {

TextTemplate::TextTemplate(std::string_view text) { ensure(parse(text), "our templates parse"); }

TextTemplate TextTemplate::read(const Setting& setting,
                                const std::vector<std::string_view>& allowed) {
  TextTemplate result;
  if (!result.parse(setting.nonempty_string())) {
    setting.reject("has an unmatched brace", "write {name}, or {{ and }} for literal braces");
  }
  for (const std::string& name : result.names_) {
    if (allowed.empty() || std::ranges::count(allowed, column_in(name) ? kAnyColumn : name) > 0)
      continue;
    setting.reject(fmt::format("uses {{{}}}, which is unknown", name),
                   fmt::format("use {{{}}}", fmt::join(allowed, "}, {")));
  }
  return result;
}

bool TextTemplate::uses(std::string_view name) const {
  return std::ranges::count(names_, name) > 0;
}

std::optional<std::string_view> TextTemplate::column_in(std::string_view name) {
  constexpr std::string_view kPrefix = "row.";
  return name.starts_with(kPrefix) ? std::optional{name.substr(kPrefix.size())} : std::nullopt;
}

bool TextTemplate::uses_columns() const {
  return std::ranges::any_of(names_,
                             [](const std::string& name) { return column_in(name).has_value(); });
}

bool TextTemplate::parse(std::string_view text) {
  text_ = text;
  while (!text.empty()) {
    const bool doubled = text.starts_with("{{") || text.starts_with("}}");
    if (doubled || (text.front() != '{' && text.front() != '}')) {
      literals_.back() += text.front();
      text.remove_prefix(doubled ? 2 : 1);
      continue;
    }
    const auto close = text.find('}');
    if (close == std::string_view::npos || close < 2) return false;
    names_.emplace_back(text.substr(1, close - 1));
    literals_.emplace_back();
    text.remove_prefix(close + 1);
  }
  return true;
}

}  // namespace tidemark
