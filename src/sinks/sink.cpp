#include "sinks/sink.h"

#include <fmt/core.h>

namespace tidemark {

StopError shared_destination(const TableName& table, std::string_view destination,
                             std::string_view why) {
  return {fmt::format("all rows of {} must be removed from {}, which is shared: {}", table.text(),
                      destination, why),
          "set shared = false in the sink to delete every row there, other writers' too; or give "
          "the sink a destination of its own"};
}

}  // namespace tidemark
