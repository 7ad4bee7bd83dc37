#include "core/ledger.h"

#include <algorithm>

#include "core/error.h"

namespace tidemark {

Ledger::Ledger(Lsn confirmed, std::size_t sinks, AckPolicy policy)
    : policy_{policy}, safe_{confirmed}, sinks_(sinks) {
  ensure(sinks > 0, "a pipeline has a sink");
}

BatchId Ledger::track(std::optional<Lsn> last_commit_end) {
  in_flight_.push_back(last_commit_end);
  return last_tracked();
}

void Ledger::record(const Receipt& receipt) {
  ensure(receipt.batch <= last_tracked(), "a sink reports only on batches that it was given");
  SinkProgress& sink = sinks_.at(receipt.sink);
  BatchId& reached = receipt.kind == Receipt::Kind::Durable ? sink.durable : sink.accepted;
  reached = std::max(reached, receipt.batch);

  for (const BatchId everywhere = delivered(sinks_[slowest_sink()]); retired_ < everywhere;
       ++retired_) {
    safe_ = std::max(safe_, in_flight_.front().value_or(safe_));
    in_flight_.pop_front();
  }
}

void Ledger::pass_quiet_wal(Lsn position) {
  if (settled()) safe_ = std::max(safe_, position);
}

BatchId Ledger::accepted_through() const {
  return std::ranges::min_element(sinks_, {}, &SinkProgress::accepted)->accepted;
}

std::size_t Ledger::slowest_sink() const {
  const auto slowest =
      std::ranges::min_element(sinks_, {}, [this](const auto& sink) { return delivered(sink); });
  return static_cast<std::size_t>(slowest - sinks_.begin());
}

BatchId Ledger::delivered(const SinkProgress& sink) const {
  return policy_ == AckPolicy::Durable ? sink.durable : std::max(sink.accepted, sink.durable);
}

}  // namespace tidemark
