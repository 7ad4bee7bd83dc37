#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tidemark {

// Walks the text that the server prints for an array, such as {{1,NULL},{"a b",4}}. Lower bounds
// other than 1 are passed over. Throws MalformedValue.
class ArrayReader {
 public:
  enum class Token : std::uint8_t { Open, Close, Separator, Null, Element, End };

  ArrayReader(std::string_view text, char delimiter);

  Token next();
  // The last Element, unescaped. Valid until the next call.
  [[nodiscard]] std::string_view element() const { return element_; }

 private:
  Token read_quoted();
  Token read_bare();

  std::string_view rest_;
  char delimiter_;
  int depth_ = 0;
  Token previous_ = Token::Separator;
  std::string_view element_;
  std::string unescaped_;
};

}  // namespace tidemark
