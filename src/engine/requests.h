#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "core/names.h"

namespace tidemark {

struct BackfillRequest {
  enum class Kind : std::uint8_t {
    Read,
    Cancel,
    // A full load, for what cannot be mended by key.
    Reload,
  };

  Kind kind = Kind::Read;
  TableName table;
  // Empty for all that get the table.
  std::string sink;
  // See Backfill.
  std::string condition;
  std::string keys_file;
  std::uint64_t rate = 0;
};

struct BackfillStatus {
  std::string phase;
  std::uint64_t rows = 0;
  // Zero if unknown.
  std::uint64_t estimated_rows = 0;
  bool ended = false;
  std::optional<std::string> failure;

  [[nodiscard]] std::optional<double> fraction() const {
    if (estimated_rows == 0) return std::nullopt;
    return std::min(static_cast<double>(rows) / static_cast<double>(estimated_rows), 1.0);
  }
  [[nodiscard]] std::string text() const {
    return phase + ", " + std::to_string(rows) +
           (estimated_rows > rows ? " of about " + std::to_string(estimated_rows) : "") + " rows";
  }
};

}  // namespace tidemark
