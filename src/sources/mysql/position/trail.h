#pragma once

#include <deque>
#include <map>

#include "sources/mysql/position/record.h"

namespace tidemark::mysql {

// The GTIDs that a reader has passed since its checkpoint, from which any later one can be made.
class Trail {
 public:
  explicit Trail(Bookmark start)
      : base_{start.resumes_after},
        passed_{start.resumes_after},
        evidence_{std::move(start.evidence)} {}

  [[nodiscard]] const GtidSet& passed() const { return passed_; }
  // Records the transaction, and returns its offset. Throws GapError if it is out of order.
  Lsn pass(const Gtid& gtid);
  // Attaches evidence to the last transaction that was passed.
  void note(Evidence evidence);

  // Call these before pass() for the same group.
  void begin_xa(const std::string& id);
  void end_xa(const std::string& id);

  // The offset is a boundary that has been passed. Those below it are forgotten.
  Bookmark bookmark_at(Lsn boundary);
  // The writers (see Gtid::writer) of the transactions since the last bookmark.
  [[nodiscard]] std::set<std::string> writers() const;

 private:
  // GTIDs that follow one another.
  struct Run {
    Gtid first;
    std::uint64_t last = 0;
  };
  struct Prepared {
    std::string id;
    GtidSet before;
    Lsn ended = Lsn::never();
  };

  GtidSet base_;
  std::deque<Run> runs_;
  GtidSet passed_;
  std::optional<Evidence> evidence_;
  std::map<Lsn, Evidence> later_evidence_;
  std::deque<Prepared> prepared_;
};

}  // namespace tidemark::mysql
