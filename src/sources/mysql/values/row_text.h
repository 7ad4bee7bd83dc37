#pragma once

#include <vector>

#include "core/event.h"
#include "format/buffer.h"
#include "sources/mysql/values/charsets.h"

namespace tidemark::mysql {

// Gathers one row's values: views of what needs no change, and text that is written for the rest.
class RowText {
 public:
  void clear() {
    buffer_.clear();
    values_.clear();
    written_.clear();
  }

  void add(Value value) { values_.push_back(value); }
  void add(std::string_view text, const Charset& charset) {
    if (charset.passes(text)) {
      values_.emplace_back(text);
    } else {
      charset.convert(text, write());
    }
  }
  // The next value is what is appended to this, until another is written.
  Buffer& write() {
    written_.emplace_back(values_.size(), buffer_.size());
    values_.emplace_back();
    return buffer_;
  }

  // Valid until clear().
  Row finish() {
    std::size_t end = buffer_.size();
    for (; !written_.empty(); written_.pop_back()) {
      const auto [column, start] = written_.back();
      values_[column] = Value{buffer_.view().substr(start, end - start)};
      end = start;
    }
    return values_;
  }

 private:
  Buffer buffer_;
  std::vector<Value> values_;
  // Each with its column, and its start in the buffer, which may still move.
  std::vector<std::pair<std::size_t, std::size_t>> written_;
};

}  // namespace tidemark::mysql
