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
  capacity_ = std::max<std::size_t>((size_ + extra) * 2, 256);
  Bytes larger{new char[capacity_]};
  std::copy_n(data_.get(), size_, larger.get());
  data_ = std::move(larger);
}

}  // namespace tidemark
