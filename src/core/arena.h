#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace tidemark {

// Hands out memory that never moves and is freed all at once.
class Arena {
 public:
  // Aligned for pointers.
  char* allocate(std::size_t size) {
    size = (size + alignof(void*) - 1) & ~(alignof(void*) - 1);
    used_ += size;
    if (size > left_) return allocate_slowly(size);
    char* const start = next_;
    next_ += size;
    left_ -= size;
    return start;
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
