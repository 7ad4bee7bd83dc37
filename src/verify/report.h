#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/names.h"
#include "core/time.h"
#include "sources/source.h"

namespace tidemark {

// How one sink's copy of one table compares with the source.
struct TableVerdict {
  struct Sample {
    // "missing", "extra" or "different".
    std::string kind;
    // A JSON object, as the sink knows the key; or null.
    std::string key;
    std::vector<std::string> columns;
  };

  std::string sink;
  TableName table;
  // Why the table was not compared, or empty.
  std::string skipped;
  // See CopyRecord::version().
  std::string version;
  std::uint64_t rows = 0;
  std::uint64_t missing = 0;
  std::uint64_t extra = 0;
  std::uint64_t different = 0;
  // Unequal when looked at, but with changes still on their way.
  std::uint64_t changing = 0;
  // A second comparison found no fault.
  bool repaired = false;
  // Others write there too, so a row that the source lacks is no fault.
  bool shared = false;
  bool has_others_rows = false;
  std::vector<Sample> samples;

  [[nodiscard]] std::uint64_t faults() const { return missing + extra + different; }
};

struct VerifyReport {
  Timestamp time;
  std::vector<TableVerdict> tables;
  // The problems of tables that the config asks for, and that no sink gets.
  std::vector<TableProblem> unfollowed;

  [[nodiscard]] bool compared_anything() const;
  [[nodiscard]] bool found_faults() const;
  [[nodiscard]] std::uint64_t unrepaired_rows() const;
  // One sentence for all the tables.
  [[nodiscard]] std::string summary() const;
  [[nodiscard]] std::string text() const;
  // A stored format too: see docs/reference/verify.md.
  [[nodiscard]] std::string json() const;
};

}  // namespace tidemark
