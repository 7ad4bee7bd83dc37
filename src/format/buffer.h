#pragma once

#include <charconv>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>

namespace tidemark {

// A growing run of bytes that encoders write into directly, which std::string does not allow
// without first filling the space.
class Buffer {
 public:
  // Room for `size` more bytes. Write into it, then pass the end to advance_to().
  [[gnu::always_inline]] char* reserve(std::size_t size) {
    if (size > capacity_ - size_) grow(size);
    return data_.get() + size_;
  }
  void advance_to(const char* end) { size_ = static_cast<std::size_t>(end - data_.get()); }

  // Inlined, a literal is copied without a call.
  [[gnu::always_inline]] void append(std::string_view text) {
    if (text.empty()) return;
    std::memcpy(reserve(text.size()), text.data(), text.size());
    size_ += text.size();
  }
  [[gnu::always_inline]] void append(char c) {
    *reserve(1) = c;
    ++size_;
  }
  template <std::integral Number>
  void append_number(Number number) {
    constexpr std::size_t kLongest = 20;
    char* const start = reserve(kLongest);
    advance_to(std::to_chars(start, start + kLongest, number).ptr);
  }

  void shrink_to(std::size_t size) { size_ = size; }
  void replace_last(char c) { data_[size_ - 1] = c; }

  [[nodiscard]] std::string_view view() const { return {data_.get(), size_}; }
  [[nodiscard]] std::size_t size() const { return size_; }
  // Empties the buffer, and frees its memory if a huge row has made it large.
  void clear();

 private:
  using Bytes = std::unique_ptr<char[]>;  // NOLINT(*-avoid-c-arrays): left uninitialised

  void grow(std::size_t extra);

  Bytes data_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace tidemark
