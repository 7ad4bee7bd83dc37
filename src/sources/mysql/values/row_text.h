#pragma once

#include <vector>

#include "core/event.h"
#include "format/buffer.h"
#include "sources/mysql/values/charsets.h"

namespace tidemark::mysql {

// Gathers one row's values: views of what needs no change, and text that is written for the rest.
class RowText {
 public:
  void begin(std::size_t columns) {
    buffer_.clear();
    values_.resize(columns);
    written_.resize(columns);
    count_ = written_count_ = 0;
  }

  [[gnu::always_inline]] void add(Value value) { values_[count_++] = value; }
  void add(std::string_view text, const Charset& charset) {
    if (charset.passes(text)) {
      add(Value{text});
    } else {
      charset.convert(text, write());
    }
  }
  // The next value is what is appended to this, until another is written.
  [[gnu::always_inline]] Buffer& write() {
    written_[written_count_++] = {count_++, buffer_.size()};
    return buffer_;
  }

  // Call once each column has a value. The row is valid until the next begin().
  Row finish() {
    std::size_t end = buffer_.size();
    while (written_count_ > 0) {
      const auto [column, start] = written_[--written_count_];
      values_[column] = Value{buffer_.view().substr(start, end - start)};
      end = start;
    }
    return values_;
  }

 private:
  Buffer buffer_;
  std::vector<Value> values_;
  std::size_t count_ = 0;
  std::size_t written_count_ = 0;
  // Each with its column, and its start in the buffer, which may still move.
  std::vector<std::pair<std::size_t, std::size_t>> written_;
};

}  // namespace tidemark::mysql
