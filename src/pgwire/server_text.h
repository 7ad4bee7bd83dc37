// Text from a database whose encoding has bytes that are no character.
//
// The server refuses to convert such a byte to UTF-8, and since a change cannot be taken out of a
// slot, one of them would stop the stream for good. So rows of these databases are read
// unconverted, and converted here.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/event.h"

namespace tidemark::postgres {

class ServerText {
 public:
  // `encoding` is a value of server_encoding.
  static bool needs_conversion_here(std::string_view encoding);
  explicit ServerText(std::string_view encoding);

  // These convert to UTF-8, and mark bad bytes as core/bad_bytes.h describes. The new text lasts
  // until forget().
  void convert(std::string_view& text);
  void convert(std::span<Value> row);
  void forget() { converted_.clear(); }

 private:
  struct Close {
    void operator()(void* converter) const;
  };

  std::string from_code_page(std::string_view text);

  // Null for SQL_ASCII, whose text is taken for UTF-8.
  std::unique_ptr<void, Close> converter_;
  // iconv would join a letter and its accent into one character, and the server does not.
  bool is_bytewise_ = false;
  std::deque<std::string> converted_;
};

}  // namespace tidemark::postgres
