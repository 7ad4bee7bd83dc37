// Batches as bytes. A series of batches numbers its tables' shapes, and each shape travels once,
// with the first batch that uses it. Decoding throws JournalDamaged, and is safe against any bytes.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/batch.h"
#include "journal/shape_codec.h"

namespace tidemark {

// Writes one series.
class BatchEncoder {
 public:
  // Appends to `out`.
  void encode(const Batch& batch, std::string& out);
  // The last batch was not stored, so the shapes that it brought must travel again.
  void take_back();

 private:
  struct Seen {
    // Expires if another table may have taken the address.
    std::weak_ptr<const Table> table;
    std::size_t number = 0;
  };

  std::size_t number_of(const Table& table);

  std::map<std::string, std::size_t> numbers_;
  std::unordered_map<const Table*, Seen> seen_;
  // Keys of `numbers_` that the last batch added, in order.
  std::vector<const std::string*> brought_;
};

// Reads series in turn. Equal shapes and types are the same objects throughout.
class BatchDecoder {
 public:
  void start_series() { shapes_.clear(); }
  std::unique_ptr<Batch> decode(std::string_view bytes);
  // Takes only the shapes, which later batches may need.
  void skip(std::string_view bytes);

 private:
  void read_shapes(journal::ByteReader& in);

  journal::ShapeDecoder shape_decoder_;
  std::vector<std::shared_ptr<const Table>> shapes_;
  std::vector<Value> old_row_;
  std::vector<Value> new_row_;
};

// A format version, and a series of one batch. There is no checksum.
std::string encode_alone(const Batch& batch);
std::unique_ptr<Batch> decode_alone(std::string_view bytes);

}  // namespace tidemark
