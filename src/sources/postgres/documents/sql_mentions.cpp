#include "sources/postgres/documents/sql_mentions.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/numbers.h"
#include "core/text.h"

namespace tidemark::postgres {
namespace {

struct Token {
  // Only a Word can be a keyword. A Name is quoted, or follows a dot.
  enum class Kind : std::uint8_t { Symbol, Word, Name, String };

  Kind kind = Kind::Symbol;
  std::string text;
  // What stood before its dot.
  std::string qualifier;

  [[nodiscard]] bool is_identifier() const { return kind == Kind::Word || kind == Kind::Name; }
  [[nodiscard]] bool is(std::string_view syntax) const {
    return (kind == Kind::Word || kind == Kind::Symbol) && text == syntax;
  }
  [[nodiscard]] bool is_any(std::initializer_list<std::string_view> list) const {
    return std::ranges::any_of(list, [this](std::string_view syntax) { return is(syntax); });
  }
};

bool is_in_word(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_' || c == '$' ||
         static_cast<unsigned char>(c) >= 0x80;
}

// Leaves out comments, and makes one token of a dotted name.
class Tokenizer {
 public:
  explicit Tokenizer(std::string_view text) : rest_{text} {}

  std::vector<Token> read() {
    while (!(rest_ = trim(rest_)).empty()) read_one();
    return std::move(tokens_);
  }

 private:
  void read_one() {
    if (rest_.starts_with("--")) {
      take_until("\n");
    } else if (rest_.starts_with("/*")) {
      skip_comment();
    } else if (rest_.starts_with("E'") || rest_.starts_with("e'")) {
      take(1);
      tokens_.push_back({Token::Kind::String, take_quoted(true)});
    } else if (rest_.starts_with('\'')) {
      tokens_.push_back({Token::Kind::String, take_quoted(false)});
    } else if (const std::size_t tag = dollar_tag_length(); tag > 0) {
      tokens_.push_back({Token::Kind::String, std::string{take_until(take(tag))}});
    } else if (rest_.starts_with('"')) {
      add_identifier({Token::Kind::Name, take_quoted(false)});
    } else if (is_in_word(rest_.front())) {
      add_identifier({Token::Kind::Word, ascii_lower(take(word_length()))});
    } else {
      tokens_.push_back({Token::Kind::Symbol, std::string{take(1)}});
    }
  }

  std::string_view take(std::size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view take_until(std::string_view end) {
    const std::string_view taken = take(rest_.find(end));
    take(end.size());
    return taken;
  }

  std::string take_quoted(bool has_escapes) {
    const std::string_view quote = take(1);
    std::string text;
    while (!rest_.empty()) {
      const std::string_view next = take(1);
      if (next == quote && !rest_.starts_with(quote)) break;
      text += next == quote || (has_escapes && next == "\\") ? take(1) : next;
    }
    return text;
  }

  // These comments nest.
  void skip_comment() {
    take(2);
    for (int depth = 1; depth > 0 && !rest_.empty();) {
      const int step = rest_.starts_with("/*") ? 1 : -static_cast<int>(rest_.starts_with("*/"));
      depth += step;
      take(step == 0 ? 1 : 2);
    }
  }

  [[nodiscard]] std::size_t word_length() const {
    return static_cast<std::size_t>(std::ranges::find_if_not(rest_, is_in_word) - rest_.begin());
  }

  // Of the $tag$ that comes next, or zero.
  [[nodiscard]] std::size_t dollar_tag_length() const {
    if (!rest_.starts_with('$')) return 0;
    const std::size_t end = rest_.substr(0, word_length()).find('$', 1);
    return end == std::string_view::npos || is_digit(rest_[1]) ? 0 : end + 1;
  }

  void add_identifier(Token token) {
    if (tokens_.size() >= 2 && tokens_.back().is(".")) {
      tokens_.pop_back();
      token.kind = Token::Kind::Name;
      token.qualifier = tokens_.back().text;
      if (tokens_.back().is_identifier()) tokens_.pop_back();
    }
    tokens_.push_back(std::move(token));
  }

  std::string_view rest_;
  std::vector<Token> tokens_;
};

// Follows just enough of the grammar to know where a table's name may stand.
class MentionFinder {
 public:
  MentionFinder(const std::vector<Token>& tokens, SqlMentions& found)
      : tokens_{tokens}, found_{found} {}

  void read() {
    for (; at_ < tokens_.size(); ++at_) {
      const Token& token = tokens_[at_];
      const bool starts_item = std::exchange(starts_item_, false);
      if (token.kind == Token::Kind::Symbol) {
        see_symbol(token, starts_item);
      } else if (token.is_identifier() && !see_keyword(token, starts_item)) {
        see_name(token, starts_item);
      }
    }
  }

 private:
  enum class Clause : std::uint8_t { Other, From, With };

  // A statement, or what a pair of brackets holds.
  struct Level {
    Clause clause = Clause::Other;
    // Its FROM is a part of a call such as extract(day FROM x).
    bool is_special_call = false;
    // The name of the WITH query that it is. Inside it, that name still means the table.
    std::string defines;
    std::string last_with_name;
    std::set<std::string> with_names;
  };

  [[nodiscard]] const Token& token_at(std::size_t place) const {
    static const Token none;
    return place < tokens_.size() ? tokens_[place] : none;
  }
  [[nodiscard]] const Token& previous() const { return token_at(at_ - 1); }
  [[nodiscard]] const Token& next() const { return token_at(at_ + 1); }

  void see_symbol(const Token& symbol, bool starts_item) {
    if (symbol.is_any({"(", "["})) {
      open_level(starts_item);
    } else if (symbol.is_any({")", "]"}) && levels_.size() > 1) {
      const std::string defined = levels_.back().defines;
      levels_.pop_back();
      levels_.back().with_names.insert(defined);
    } else if (symbol.is(",")) {
      starts_item_ = levels_.back().clause != Clause::Other;
    } else if (symbol.is(";")) {
      levels_.assign(1, Level{});
    }
  }

  // Where a table may stand, brackets hold a join or a query.
  void open_level(bool starts_item) {
    const Level& outer = levels_.back();
    const bool is_with_query =
        outer.clause == Clause::With && previous().is_any({"as", "materialized"});
    Level inner{.clause = starts_item ? Clause::From : Clause::Other,
                .is_special_call = previous().is_any({"extract", "substring", "trim", "overlay"}),
                .defines = is_with_query ? outer.last_with_name : ""};
    levels_.push_back(std::move(inner));
    starts_item_ = starts_item;
  }

  bool see_keyword(const Token& word, bool starts_item) {
    Level& level = levels_.back();
    if (starts_item && word.is_any({"only", "lateral", "recursive"})) {
      starts_item_ = true;
    } else if (word.is_any({"join", "table"}) ||
               (word.is("from") && !level.is_special_call && !previous().is("distinct"))) {
      level.clause = Clause::From;
      starts_item_ = true;
    } else if (word.is("with") && !next().is_any({"ordinality", "time"})) {
      level.clause = Clause::With;
      starts_item_ = true;
    } else if (word.is_any({"select", "where", "group", "having", "window", "order", "limit",
                            "offset", "fetch", "for", "into", "returning"}) ||
               (word.is("values") && next().is("(")) || (word.is("loop") && !starts_item)) {
      level.clause = Clause::Other;
    } else {
      return false;
    }
    return true;
  }

  void see_name(const Token& name, bool starts_item) {
    if (starts_item && levels_.back().clause == Clause::With) {
      levels_.back().last_with_name = name.text;
    } else if (next().is("(")) {
      found_.calls.insert({name.qualifier, name.text});
    } else if (starts_item) {
      if (!is_with_name(name)) found_.relations.insert({name.qualifier, name.text});
    } else if (!name.qualifier.empty()) {
      found_.fields.insert(name.text);
    }
  }

  [[nodiscard]] bool is_with_name(const Token& name) const {
    return name.qualifier.empty() && std::ranges::any_of(levels_, [&](const Level& level) {
             return level.with_names.contains(name.text);
           });
  }

  const std::vector<Token>& tokens_;
  SqlMentions& found_;
  std::size_t at_ = 0;
  std::vector<Level> levels_ = std::vector<Level>(1);
  // The next token begins an item of the FROM or WITH list.
  bool starts_item_ = false;
};

}  // namespace

SqlMentions mentions_in(std::string_view sql) {
  const std::vector<Token> tokens = Tokenizer{sql}.read();
  SqlMentions found;
  found.is_dynamic =
      std::ranges::any_of(tokens, [](const Token& token) { return token.is("execute"); });
  MentionFinder{tokens, found}.read();
  for (const Token& token : tokens) {
    if (!found.is_dynamic || token.kind != Token::Kind::String) continue;
    const std::vector<Token> inner = Tokenizer{token.text}.read();
    MentionFinder{inner, found}.read();
  }
  return found;
}

std::vector<std::string> schemas_in(std::string_view search_path) {
  std::vector<std::string> schemas(1);
  for (const Token& token : Tokenizer{search_path}.read()) {
    if (token.is(",")) {
      schemas.emplace_back();
    } else {
      schemas.back() += token.text;
    }
  }
  return schemas;
}

}  // namespace tidemark::postgres
