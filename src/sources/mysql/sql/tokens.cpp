#include "sources/mysql/sql/tokens.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "core/numbers.h"

namespace tidemark::mysql {
namespace {

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' ||
         static_cast<unsigned char>(c) >= 0x80;
}

class Lexer {
 public:
  Lexer(std::string_view text, Syntax syntax) : whole_{text}, rest_{text}, syntax_{syntax} {}

  std::vector<Token> all() {
    std::vector<Token> tokens;
    while (!rest_.empty()) {
      if (!skip_space()) tokens.push_back(take_token());
    }
    return tokens;
  }

 private:
  bool skip(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  void skip_through(std::string_view end) {
    const std::size_t at = rest_.find(end);
    rest_.remove_prefix(at == std::string_view::npos ? rest_.size() : at + end.size());
  }

  bool skip_space() {
    const auto is_blank = [this](std::size_t i) {
      return i >= rest_.size() || static_cast<unsigned char>(rest_[i]) <= ' ';
    };
    if (is_blank(0)) {
      rest_.remove_prefix(1);
    } else if (rest_.starts_with('#') || (rest_.starts_with("--") && is_blank(2))) {
      skip_through("\n");
    } else if (skip("/*!") || (syntax_.is_mariadb && skip("/*M!"))) {
      while (!rest_.empty() && is_digit(rest_.front())) rest_.remove_prefix(1);
      is_in_comment_ = true;
    } else if (skip("/*")) {
      skip_through("*/");
    } else {
      return is_in_comment_ && rest_.starts_with("*/") && std::exchange(is_in_comment_, false) &&
             skip("*/");
    }
    return true;
  }

  Token take_token() {
    const std::size_t at = whole_.size() - rest_.size();
    const char first = rest_.front();
    if (first == '`' || (first == '"' && syntax_.has_ansi_quotes))
      return {Token::Kind::Name, take_quoted(false), at};
    if (first == '\'' || first == '"')
      return {Token::Kind::Text, take_quoted(syntax_.has_backslash_escapes), at};
    const auto size = static_cast<std::size_t>(std::ranges::find_if_not(rest_, is_word_character) -
                                               rest_.begin());
    Token token{size == 0 ? Token::Kind::Symbol : Token::Kind::Word,
                std::string{rest_.substr(0, std::max<std::size_t>(size, 1))}, at};
    rest_.remove_prefix(token.text.size());
    return token;
  }

  std::string take_quoted(bool has_escapes) {
    constexpr std::string_view kLetters = "0bnrtZ";
    constexpr std::string_view kMeant{"\0\b\n\r\t\x1A", 6};
    const std::string_view quote = rest_.substr(0, 1);
    rest_.remove_prefix(1);
    std::string text;
    while (!rest_.empty() && (!skip(quote) || rest_.starts_with(quote))) {
      const bool is_escaped = has_escapes && rest_.size() > 1 && skip("\\");
      const std::size_t letter = is_escaped ? kLetters.find(rest_.front()) : std::string_view::npos;
      text += letter == std::string_view::npos ? rest_.front() : kMeant[letter];
      rest_.remove_prefix(1);
    }
    return text;
  }

  std::string_view whole_;
  std::string_view rest_;
  Syntax syntax_;
  bool is_in_comment_ = false;
};

}  // namespace

bool Token::is(std::string_view word) const {
  return (kind == Kind::Word || kind == Kind::Symbol) &&
         std::ranges::equal(text, word,
                            [](unsigned char c, char lower) { return std::tolower(c) == lower; });
}

bool Token::is_one_of(std::initializer_list<std::string_view> words) const {
  return std::ranges::any_of(words, [this](std::string_view word) { return is(word); });
}

std::vector<Token> tokens_of(std::string_view statement, Syntax syntax) {
  return Lexer{statement, syntax}.all();
}

}  // namespace tidemark::mysql
