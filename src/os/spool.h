#pragma once

#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "core/units.h"
#include "os/record_file.h"

namespace tidemark {

// Byte strings that are all written and then read once, in order. Beyond a small amount they wait
// on disk.
class Spool {
 public:
  explicit Spool(std::filesystem::path directory) : directory_{std::move(directory)} {}

  void add(std::string_view record) {
    bytes_ += record.size() + sizeof(std::string);
    if (bytes_ <= 256 * kKiB) {
      first_.emplace_back(record);
      return;
    }
    if (!rest_) rest_ = std::make_unique<RecordFile>(directory_);
    rest_->append(record);
  }

  // The next record, valid until the next call. Nothing at the end.
  std::optional<std::string_view> next() {
    if (taken_ < first_.size()) return first_[taken_++];
    return rest_ ? rest_->read_next() : std::nullopt;
  }

 private:
  std::filesystem::path directory_;
  std::size_t bytes_ = 0;
  std::deque<std::string> first_;
  std::size_t taken_ = 0;
  std::unique_ptr<RecordFile> rest_;
};

}  // namespace tidemark
