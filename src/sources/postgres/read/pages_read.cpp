#include "sources/postgres/read/pages_read.h"

#include <fmt/core.h>

#include "core/numbers.h"
#include "core/text.h"

namespace tidemark::postgres {

std::string leaves_read_text(const LeavesRead& leaves) {
  std::string text;
  for (const auto& [oid, pages] : leaves) {
    text += fmt::format("{}{} {}", text.empty() ? "" : ",", oid, pages.filenode);
    for (const auto& [first, end] : pages.ranges) text += fmt::format(" {} {}", first, end);
  }
  return text;
}

LeavesRead parse_leaves_read(std::string_view text) {
  LeavesRead leaves;
  for (const std::string_view leaf : split(text, ',')) {
    std::vector<std::uint32_t> numbers;
    for (const std::string_view word : split(leaf, ' ')) {
      const auto number = parse_integer<std::uint32_t>(word);
      if (!number) return {};
      numbers.push_back(*number);
    }
    if (numbers.empty() || numbers.size() % 2 != 0) return {};
    PagesRead& pages = leaves[numbers[0]] = {numbers[1]};
    for (std::size_t i = 2; i < numbers.size(); i += 2) pages.add(numbers[i], numbers[i + 1]);
  }
  return leaves;
}

}  // namespace tidemark::postgres
