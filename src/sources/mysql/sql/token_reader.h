#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/names.h"
#include "core/text.h"
#include "sources/mysql/sql/tokens.h"

namespace tidemark::mysql {

// Takes tokens from the front. Beyond the end it sees a symbol that is nothing.
class TokenReader {
 public:
  explicit TokenReader(std::span<const Token> tokens) : rest_{tokens} {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }
  [[nodiscard]] std::span<const Token> rest() const { return rest_; }
  [[nodiscard]] const Token& peek(std::size_t ahead = 0) const {
    static const Token nothing;
    return ahead < rest_.size() ? rest_[ahead] : nothing;
  }
  const Token& take() {
    const Token& token = peek();
    rest_ = rest_.subspan(rest_.empty() ? 0 : 1);
    return token;
  }

  // Consumes these words if they all come next, in order, and otherwise nothing.
  bool skip(std::initializer_list<std::string_view> words) {
    std::size_t count = 0;
    for (const std::string_view word : words) {
      if (!peek(count++).is(word)) return false;
    }
    rest_ = rest_.subspan(count);
    return true;
  }
  bool skip_one_of(std::initializer_list<std::string_view> words) {
    if (!peek().is_one_of(words)) return false;
    take();
    return true;
  }

  // Takes a table's name, which is in `database` unless it is qualified.
  std::optional<TableName> take_table(const std::string& database) {
    skip({"."});
    if (!peek().can_be_name()) return std::nullopt;
    const std::string& first = take().text;
    return skip({"."}) ? TableName{first, take().text} : TableName{database, first};
  }

  // Up to a comma that is in no brackets, which is taken too, or to a bracket that closes.
  TokenReader take_item() {
    std::size_t size = 0;
    for (int depth = 0; size < rest_.size() && (depth > 0 || !rest_[size].is_one_of({",", ")"}));
         ++size)
      depth += static_cast<int>(rest_[size].is("(")) - static_cast<int>(rest_[size].is(")"));
    const TokenReader item{rest_.first(size)};
    rest_ = rest_.subspan(size);
    skip({","});
    return item;
  }

  // What stands between the next two brackets, item by item.
  std::vector<TokenReader> take_list() {
    std::vector<TokenReader> items;
    if (!skip({"("})) return items;
    while (!empty() && !skip({")"})) items.push_back(take_item());
    return items;
  }

  // Whether these words follow one another anywhere in the rest.
  [[nodiscard]] bool has(std::initializer_list<std::string_view> words) const {
    for (TokenReader from = *this; !from.empty(); from.take()) {
      if (from.skip(words)) return true;
    }
    return false;
  }

 private:
  std::span<const Token> rest_;
};

}  // namespace tidemark::mysql
