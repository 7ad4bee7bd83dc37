#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace tidemark {

// Hands out memory that never moves and is freed all at once.
class Arena {
 public:
  // The memory is aligned for pointers, and uninitialised.
  char* allocate(std::size_t size) {
    size = (size + alignof(void*) - 1) & ~(alignof(void*) - 1);
    used_ += size;
    if (size > left_) return allocate_slowly(size);
    char* const start = next_;
    next_ += size;
    left_ -= size;
    return start;
  }

  std::string_view copy(std::string_view text) {
    char* const start = allocate(text.size());
    return {start, text.copy(start, text.size())};
  }
  // Value-initialises `count` objects. Their destructors are never run.
  template <typename T>
  std::span<T> make(std::size_t count) {
    auto* const items = reinterpret_cast<T*>(allocate(count * sizeof(T)));
    std::uninitialized_value_construct_n(items, count);
    return {items, count};
  }

  [[nodiscard]] std::size_t used() const { return used_; }
  [[nodiscard]] std::size_t reserved() const { return reserved_; }

 private:
  using Block = std::unique_ptr<char[]>;  // NOLINT(*-avoid-c-arrays): left uninitialised

  char* allocate_slowly(std::size_t size);

  std::vector<Block> blocks_;
  char* next_ = nullptr;
  std::size_t left_ = 0;
  std::size_t used_ = 0;
  std::size_t reserved_ = 0;
};

}  // namespace tidemark
