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

  // The rules in the config may go on naming what has been renamed, also since the last run.
  std::optional<std::string> renames;
  const auto damage = problem_in([&] {
    SourceMemory latest = memory;
    if (remaining && is_own(memory)) latest.record = remaining->record;
    renames = notes_of_renames(latest);
  });
  if (damage)
    log::warning("earlier names are lost, so have each shape rule use the present ones: {}",
                 damage->cause);
  if (renames && !request.dry_run) memory.notes.save(*renames);
  return renames.has_value();
}

}  // namespace tidemark
