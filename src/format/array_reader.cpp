#include "format/array_reader.h"

#include <algorithm>

#include "format/malformed_value.h"

namespace tidemark {
namespace {

void expect(bool well_formed) {
  if (!well_formed) throw MalformedValue{"an array"};
}

}  // namespace

ArrayReader::ArrayReader(std::string_view text, char delimiter)
    : rest_{text}, delimiter_{delimiter} {
  if (rest_.starts_with('[')) rest_.remove_prefix(rest_.find('=') + 1);
  expect(rest_.starts_with('{'));
}

ArrayReader::Token ArrayReader::next() {
  if (depth_ == 0 && previous_ == Token::Close) {
    expect(rest_.empty());
    return Token::End;
  }
  expect(!rest_.empty());
  const bool item_due = previous_ == Token::Open || previous_ == Token::Separator;
  const char c = rest_.front();
  if (c == '}') {
    expect(previous_ != Token::Separator);
    --depth_;
    previous_ = Token::Close;
  } else if (!item_due) {
    expect(c == delimiter_);
    previous_ = Token::Separator;
  } else if (c == '{') {
    ++depth_;
    previous_ = Token::Open;
  } else {
    previous_ = c == '"' ? read_quoted() : read_bare();
    return previous_;
  }
  rest_.remove_prefix(1);
  return previous_;
}

ArrayReader::Token ArrayReader::read_quoted() {
  unescaped_.clear();
  std::size_t at = 1;
  for (; at < rest_.size() && rest_[at] != '"'; ++at) {
    if (rest_[at] == '\\') expect(++at < rest_.size());
    unescaped_ += rest_[at];
  }
  expect(at < rest_.size());
  rest_.remove_prefix(at + 1);
  element_ = unescaped_;
  return Token::Element;
}

ArrayReader::Token ArrayReader::read_bare() {
  const auto ends = [this](char c) { return c == delimiter_ || c == '}'; };
  element_ = {rest_.begin(), std::ranges::find_if(rest_, ends)};
  expect(!element_.empty());
  rest_.remove_prefix(element_.size());
  return element_ == "NULL" ? Token::Null : Token::Element;
}

}  // namespace tidemark
