#pragma once

#include "sources/source.h"

namespace tidemark {

// A read of a source whose commits become visible in the order of its log. It shows all below the
// first offset, and none from the second on.
class ViewBetween final : public ReadView {
 public:
  ViewBetween(Lsn before, Lsn after) : before_{before}, after_{after} {}

  [[nodiscard]] bool surely_shows(Xid /*xid*/, Lsn commit) const override {
    return commit < before_;
  }
  [[nodiscard]] Lsn upper_bound() const override { return after_; }

 private:
  Lsn before_;
  Lsn after_;
};

// For a source that holds nothing open at the start of a stream.
class StartAt final : public StreamStart {
 public:
  explicit StartAt(Checkpoint checkpoint) : checkpoint_{std::move(checkpoint)} {}
  [[nodiscard]] Checkpoint checkpoint() const override { return checkpoint_; }

 private:
  Checkpoint checkpoint_;
};

}  // namespace tidemark
