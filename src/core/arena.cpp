#include "core/arena.h"

#include <algorithm>

#include "core/units.h"

namespace tidemark {

char* Arena::allocate_slowly(std::size_t size) {
  // Blocks start small, so that a batch of one row is cheap, and stay below malloc's threshold for
  // mapping fresh pages.
  const std::size_t usual = std::clamp<std::size_t>(reserved_, 2 * kKiB, 64 * kKiB);
  const std::size_t capacity = size > usual / 4 ? size : usual;
  blocks_.emplace_back(new char[capacity]);
  reserved_ += capacity;
  char* const start = blocks_.back().get();
  if (capacity > size) {
    next_ = start + size;
    left_ = capacity - size;
  }
  return start;
}

}  // namespace tidemark
