#include "sources/unpinned_source.h"

#include <fmt/core.h>

#include "os/log.h"

namespace tidemark {

Lsn UnpinnedProbe::reachable(std::optional<Lsn> offset) {
  const SourceHealth now = health();
  return offset ? now.beyond(*offset) : now.inserted;
}

void UnpinnedSource::require_same_stream(const SourceMemory& memory) const {
  if (memory.record.empty() || is_own(memory)) return;
  throw StopError{
      fmt::format("the state in {} belongs to another kind of source", config_->state_dir.string()),
      "name that source, or add --force if it is gone"};
}

bool UnpinnedSource::drop(const SourceMemory& memory, const DropRequest& request) const {
  std::shared_ptr<const Survey> remaining;
  if (const auto problem = problem_in([&] { remaining = preview(memory); }))
    log::warning("the sinks are not released: {}", problem->cause);
  if (remaining && !request.dry_run) request.release_sinks(*remaining);
  return false;
}

}  // namespace tidemark
