#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tidemark::mysql {

struct Token {
  // A Word is a keyword, a number or a name without quotes, and a Name is one with them.
  enum class Kind : std::uint8_t { Word, Name, Text, Symbol };

  Kind kind = Kind::Symbol;
  // Without quotes and escapes.
  std::string text;
  // Where it begins in the statement.
  std::size_t at = 0;

  // For a keyword in lower case, or a symbol.
  [[nodiscard]] bool is(std::string_view word) const;
  [[nodiscard]] bool is_one_of(std::initializer_list<std::string_view> words) const;
  [[nodiscard]] bool can_be_name() const { return kind == Kind::Word || kind == Kind::Name; }
};

// What changes how a statement's text is read.
struct Syntax {
  bool has_ansi_quotes = false;
  bool has_backslash_escapes = true;
  bool is_mariadb = false;
};

// Splits a statement into tokens, dropping comments. The server logs each /*! comment that it did
// not run as a plain one, so those that remain are read as SQL.
std::vector<Token> tokens_of(std::string_view statement, Syntax syntax);

}  // namespace tidemark::mysql
