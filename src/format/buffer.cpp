#include "format/buffer.h"

#include <algorithm>

#include "core/units.h"

namespace tidemark {

void Buffer::clear() {
  size_ = 0;
  if (capacity_ > 4 * kMiB) *this = {};
}

void Buffer::grow(std::size_t extra) {
  // Pages that are never written cost nothing, and the slack saves copying a huge row once more.
  const std::size_t capacity = std::max<std::size_t>((size_ + extra) * 2, 256);
  Bytes larger{new char[capacity]};
  std::copy_n(data_.get(), size_, larger.get());
  data_ = std::move(larger);
  capacity_ = capacity;
}

}  // namespace tidemark
