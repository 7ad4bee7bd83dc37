#include "journal/run_scanner.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

namespace tidemark::journal {

void RunScanner::enter(const Segment& segment) {
  records_.emplace(index_->files, index_->directory, segment);
  segment_number_ = segment.number;
  decoder_.start_series();
}

bool RunScanner::holds_beyond(const Segment& segment, const Extent& sound) {
  const std::scoped_lock lock{index_->mutex};
  return std::ranges::any_of(index_->segments, [&](const Segment& held) {
    return held.number == segment.number && held.end.size > sound.size;
  });
}

void RunScanner::note_damage(const Segment& segment, const Extent& sound) {
  const std::scoped_lock lock{index_->mutex};
  const auto known = std::ranges::find(index_->damage, segment.number, &RunIndex::Damage::segment);
  if (known == index_->damage.end()) {
    index_->damage.push_back({segment.number, sound});
  } else if (sound.size < known->sound.size) {
    known->sound = sound;
  }
}

template <typename Visit>
bool RunScanner::scan(const Segment& segment, Visit visit) {
  Extent sound = records_->passed();
  std::string cause;
  bool is_damage = true;
  try {
    while (!visit(records_->next(segment.end.size))) {
      if (records_->passed().size == segment.end.size) break;
      sound = records_->passed();
    }
    return true;
  } catch (const JournalDamaged& error) {
    cause = error.cause();
  } catch (const FileError& error) {
    cause = error.cause();
    is_damage = means_damage(error);
    if (error.code() == ENOENT) sound = segment.start;
  }
  records_.reset();
  if (!holds_beyond(segment, sound)) return false;
  if (!is_damage) throw RetryError{cause};
  note_damage(segment, sound);
  throw JournalDamaged{fmt::format("the journal is damaged at byte {} of {}: {}", sound.size,
                                   segment_path(index_->directory, segment.number).string(),
                                   cause)};
}

std::optional<JournalEntry> RunScanner::read_after(Position after) {
  Segment segment;
  {
    const std::scoped_lock lock{index_->mutex};
    const auto holder = std::ranges::partition_point(
        index_->segments, [&](const Segment& held) { return held.end.through.after <= after; });
    if (holder == index_->segments.end() || after < holder->start.through.after) return {};
    segment = *holder;
  }
  if (!records_ || segment_number_ != segment.number || after < records_->passed().through.after) {
    enter(segment);
  }
  std::optional<JournalEntry> entry;
  scan(segment, [&](const Record& record) {
    if (record.through.after <= after) {
      if (!record.batch.empty()) decoder_.skip(record.batch);
      return false;
    }
    entry = JournalEntry{record.from, record.through, record.captured,
                         record.batch.empty() ? nullptr : decoder_.decode(record.batch)};
    return true;
  });
  return entry;
}

std::optional<Cursor> RunScanner::find(Timestamp time) {
  while (true) {
    Segment segment;
    Cursor run_start;
    // A transaction whose start has been trimmed cannot be had whole.
    const auto has_break = [&](const Extent& extent) {
      return extent.last_break && *extent.last_break >= run_start;
    };
    const auto reaches = [&](const Extent& extent) {
      return extent.latest >= time && has_break(extent);
    };
    {
      const std::scoped_lock lock{index_->mutex};
      const std::deque<Segment>& segments = index_->segments;
      if (segments.empty()) return std::nullopt;
      run_start = segments.front().start.through;
      const auto holder =
          std::ranges::find_if(segments, [&](const Segment& held) { return reaches(held.end); });
      if (holder == segments.end()) {
        return has_break(segments.back().end) ? segments.back().end.last_break : std::nullopt;
      }
      segment = *holder;
    }
    enter(segment);
    Extent before = segment.start;
    const bool is_held = scan(segment, [&](const Record& /*record*/) {
      if (reaches(records_->passed())) return true;
      before = records_->passed();
      return false;
    });
    if (is_held) return has_break(before) ? before.last_break : records_->passed().last_break;
  }
}

}  // namespace tidemark::journal
