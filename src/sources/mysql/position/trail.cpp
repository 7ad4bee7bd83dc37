#include "sources/mysql/position/trail.h"

#include <fmt/core.h>

#include <algorithm>

namespace tidemark::mysql {

Lsn Trail::pass(const Gtid& gtid) {
  if (passed_.contains(gtid))
    throw GapError{
        fmt::format("GTID {} is out of order in the binlog (see gtid_strict_mode)", gtid.text())};
  passed_.add(gtid);
  if (!runs_.empty() && runs_.back().last + 1 == gtid.number &&
      runs_.back().first.server == gtid.server && runs_.back().first.series == gtid.series) {
    ++runs_.back().last;
  } else {
    runs_.push_back({gtid, gtid.number});
  }
  return passed_.last_offset();
}

void Trail::note(Evidence evidence) {
  constexpr std::size_t kMostEvidence = 1024;
  if (later_evidence_.size() >= kMostEvidence)
    std::erase_if(later_evidence_, [place = 0](const auto&) mutable { return ++place % 2 == 1; });
  later_evidence_[passed_.last_offset()] = std::move(evidence);
}

void Trail::begin_xa(const std::string& id) { prepared_.push_back({id, passed_}); }

void Trail::end_xa(const std::string& id) {
  const auto latest = std::ranges::find(prepared_.rbegin(), prepared_.rend(), id, &Prepared::id);
  if (latest != prepared_.rend()) latest->ended = std::min(latest->ended, passed_.boundary());
}

Bookmark Trail::bookmark_at(Lsn boundary) {
  while (!runs_.empty() && base_.boundary() < boundary) {
    Run& run = runs_.front();
    // MariaDB's numbers may jump, and its offsets with them.
    base_.add(run.first);
    const std::uint64_t wanted = boundary.offset() - std::min(boundary, base_.boundary()).offset();
    const std::uint64_t last = std::min(run.last, run.first.number + wanted);
    base_.add(run.first, last);
    run.first.number = last + 1;
    if (last == run.last) runs_.pop_front();
  }
  const auto later = later_evidence_.lower_bound(boundary);
  if (later != later_evidence_.begin()) evidence_ = std::prev(later)->second;
  later_evidence_.erase(later_evidence_.begin(), later);
  std::erase_if(prepared_,
                [&](const Prepared& transaction) { return transaction.ended < boundary; });
  const bool has_open = !prepared_.empty() && prepared_.front().before.boundary() < boundary;
  return {base_, has_open ? prepared_.front().before : base_, evidence_};
}

std::set<std::string> Trail::writers() const {
  std::set<std::string> all;
  for (const Run& run : runs_) all.insert(run.first.writer());
  return all;
}

}  // namespace tidemark::mysql
