#include "sources/postgres/stream/commit_trail.h"

#include <utility>

#include "pgwire/wire_reader.h"

namespace tidemark::postgres {
namespace {

// A sink that is down holds the checkpoint back. Any of the entries is true without the others.
constexpr std::size_t kLongestTrail = 8192;

Evidence::Commit read_commit(WireReader& in) {
  in.byte();  // Flags, unused.
  const Lsn at = in.lsn();
  in.lsn();  // The record's end.
  return {at, in.timestamp()};
}

Evidence::Commit read_begin(WireReader& in) {
  const Lsn at = in.lsn();
  return {at, in.timestamp()};
}

}  // namespace

CommitTrail::CommitTrail(const std::optional<Evidence>& earlier,
                         const std::optional<Evidence>& latest, Lsn start) {
  if (earlier) trail_.push_back(*earlier);
  // A stream that starts further back will show that commit again.
  if (latest && latest->quiet_from <= start &&
      (!earlier || latest->quiet_until > earlier->quiet_until))
    trail_.push_back(*latest);
  if (trail_.empty() || trail_.back().quiet_until < start)
    trail_.push_back({trail_.empty() ? std::nullopt : trail_.back().commit, start});
  trail_.back().quiet_until = Lsn::never();
}

void CommitTrail::see(std::string_view message) {
  WireReader in{message};
  switch (in.byte()) {
    case 'B':
      begun_ = read_begin(in);
      early_.reset();
      break;
    case 'I':
    case 'U':
    case 'D':
    case 'T':
      if (early_) {
        early_with_changes_[*early_] = true;
      } else if (const auto commit = std::exchange(begun_, std::nullopt)) {
        add(*commit, true);
      }
      break;
    case 'S': early_ = in.integer<Xid>(); break;
    case 'A': {
      const Xid xid = in.integer<Xid>();
      const bool is_only_a_savepoint = in.integer<Xid>() != xid;
      if (early_with_changes_.erase(xid) > 0 && is_only_a_savepoint)
        early_with_changes_[xid] = false;
      break;
    }
    case 'c':
      if (const auto ended = early_with_changes_.extract(in.integer<Xid>()))
        add(read_commit(in), ended.mapped());
      break;
    default: break;
  }
}

void CommitTrail::add(const Evidence::Commit& commit, bool surely_has_changes) {
  Evidence& last = trail_.back();
  if (commit.at < last.quiet_from) return;
  last.quiet_until = commit.at;
  trail_.push_back({surely_has_changes ? commit : last.commit, commit.at.next(), Lsn::never()});
  if (trail_.size() <= kLongestTrail) return;
  std::deque<Evidence> thinned;
  for (std::size_t i = 0; i < trail_.size(); i += 2) thinned.push_back(trail_[i]);
  trail_ = std::move(thinned);
}

std::optional<Evidence> CommitTrail::below(Lsn offset) {
  while (trail_.size() > 1 && trail_[1].quiet_from <= offset) trail_.pop_front();
  Evidence evidence = trail_.front();
  if (evidence.quiet_from > offset) return std::nullopt;
  evidence.quiet_until = std::min(evidence.quiet_until, offset);
  return evidence;
}

Evidence CommitTrail::latest(Lsn announced) const {
  Evidence evidence = trail_.back();
  evidence.quiet_until = std::max(evidence.quiet_from, announced);
  return evidence;
}

}  // namespace tidemark::postgres
