// A table's shape as bytes. Equal shapes have equal bytes, which therefore serve as their identity.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "core/schema.h"
#include "core/units.h"
#include "journal/bytes.h"

namespace tidemark::journal {

std::string encode_shape(const Table& table);

// One object for each encoding. Once the pool has outgrown its limit, it forgets the objects that
// nobody else holds: no one can tell that their successors are new.
template <typename T>
class Interned {
 public:
  template <typename Decode>
  std::shared_ptr<const T> get(std::string_view bytes, Decode decode) {
    if (const auto known = objects_.find(bytes); known != objects_.end()) return known->second;
    std::shared_ptr<const T> object = decode();
    if (size_ > limit_) forget_unused();
    objects_.emplace(bytes, object);
    size_ += bytes.size();
    return object;
  }

 private:
  static constexpr std::size_t kLeastLimit = kMiB;

  void forget_unused() {
    std::erase_if(objects_, [](const auto& known) { return known.second.use_count() == 1; });
    size_ = 0;
    for (const auto& known : objects_) size_ += known.first.size();
    limit_ = std::max(kLeastLimit, 2 * size_);
  }

  std::map<std::string, std::shared_ptr<const T>, std::less<>> objects_;
  // In encoded bytes.
  std::size_t size_ = 0;
  std::size_t limit_ = kLeastLimit;
};

// Gives the same object for the same shape, and for the same type.
class ShapeDecoder {
 public:
  std::shared_ptr<const Table> decode(std::string_view bytes);

 private:
  Column read_column(ByteReader& in);
  std::shared_ptr<const Type> decode_type(std::string_view bytes, int depth);

  Interned<Table> tables_;
  Interned<Type> types_;
};

}  // namespace tidemark::journal
