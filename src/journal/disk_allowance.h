#pragma once

#include <algorithm>
#include <mutex>

#include "core/units.h"
#include "journal/file_system.h"

namespace tidemark::journal {

// Keeps the journal out of the disk's last tenth, without measuring the disk at every append.
class DiskAllowance {
 public:
  DiskAllowance(FileSystem& files, std::filesystem::path directory)
      : files_{files}, directory_{std::move(directory)} {}

  // How much of `wanted` may be written. A shortfall is always measured afresh, so that space
  // which others have freed is seen.
  std::uint64_t grant(std::uint64_t wanted) {
    const std::scoped_lock lock{mutex_};
    if (wanted > left_ || trusted_for_ == 0) measure();
    return std::min(wanted, left_);
  }

  void spend(std::uint64_t bytes) {
    const std::scoped_lock lock{mutex_};
    left_ -= std::min(left_, bytes);
    trusted_for_ -= std::min(trusted_for_, bytes);
  }

 private:
  void measure() {
    try {
      const auto [free, total] = files_.space(directory_);
      left_ = free - std::min(free, total / 10);
      trusted_for_ = std::min(4 * kMiB, total / 100);
    } catch (const FileError&) {
      left_ = trusted_for_ = 0;
    }
  }

  FileSystem& files_;
  std::filesystem::path directory_;
  std::mutex mutex_;
  std::uint64_t left_ = 0;
  // Bytes until the next measurement.
  std::uint64_t trusted_for_ = 0;
};

}  // namespace tidemark::journal
