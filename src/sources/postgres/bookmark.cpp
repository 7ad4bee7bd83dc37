#include "sources/postgres/bookmark.h"

#include <fmt/core.h>

#include "core/numbers.h"
#include "core/text.h"

namespace tidemark::postgres {

Bookmark Bookmark::of(const Checkpoint& checkpoint) {
  const std::vector<std::string_view> words = split(checkpoint.bookmark, ' ');
  const auto word = [&](std::size_t i) { return i < words.size() ? words[i] : std::string_view{}; };
  Bookmark bookmark{.timeline = parse_integer<std::uint32_t>(word(0)).value_or(0)};
  const auto from = Lsn::parse(word(1));
  const auto until = Lsn::parse(word(2));
  if (!from || !until) return bookmark;
  Evidence evidence{.quiet_from = *from, .quiet_until = *until};
  const auto commit = Lsn::parse(word(3));
  const auto time = parse_integer<std::int64_t>(word(4));
  if (commit && time) evidence.commit = {*commit, Timestamp{Timestamp::duration{*time}}};
  bookmark.evidence = evidence;
  return bookmark;
}

Checkpoint Bookmark::at(Lsn offset) const {
  std::string text = std::to_string(timeline);
  if (!evidence) return {offset, text};
  text += fmt::format(" {} {}", evidence->quiet_from.text(), evidence->quiet_until.text());
  if (const auto& commit = evidence->commit)
    text += fmt::format(" {} {}", commit->at.text(), commit->time.time_since_epoch().count());
  return {offset, text};
}

}  // namespace tidemark::postgres
