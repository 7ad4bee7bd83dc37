#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "copy/copy_context.h"

namespace tidemark {

class Engine;

struct BackfillRequest {
  enum class Kind : std::uint8_t {
    Read,
    Cancel,
    // A full load, for what cannot be mended by key.
    Reload,
    // See SinkSession::rebuilds.
    Rebuild,

  };

  Kind kind = Kind::Read;
  TableName table;
  // Empty for all that get the table.
  std::string sink;
  // See CopyJob.
  std::string condition;
  std::string keys_file;
  std::uint64_t rate = 0;
};

struct BackfillStatus {
  JobFigures figures;
  bool ended = false;
  std::optional<std::string> failure;
};

// Enters a job for each sink, which its lane runs when it can, and gives their id. Nothing while no
// lane has planned that table. Throws StopError.
std::optional<std::string> request_backfill(Engine& engine, const BackfillRequest& request);
// The status in the slowest sink. A job that has given way to another ends with that one.
BackfillStatus backfill_status(Engine& engine, const BackfillRequest& request,
                               const std::string& id);

}  // namespace tidemark
