#pragma once

#include <functional>

#include "core/selector.h"
#include "os/crash_point.h"
#include "sources/source.h"
#include "transform/rewriter.h"

namespace tidemark {

// Takes batches the last step into one open sink: selects its events, builds documents, fills
// unchanged values, shapes rows and routes the outbox.
class Feed {
 public:
  struct Setup {
    Sink& sink;
    std::shared_ptr<const Survey> survey;
    Route route;
    Shaper shaper;
    // Null unless the sink gets outbox events.
    const OutboxConfig* outbox = nullptr;
    // The session's `source` is filled in here. Without `rejects`, a bad row is only logged.
    SinkSession session;
    // Told of the stream's events just before the sink gets them.
    std::function<void(std::span<const Event>)> before_stream = [](std::span<const Event>) {};
    CrashPoint crash_point;
    // Asked before the sink gets a row in that shape: whether a schema event must come first. Null
    // for never.
    std::function<bool(const Table&)> must_announce;
    // Sees all events before they are shaped, and may throw to keep them from the sink.
    std::function<void(std::span<const Event>)> inspect = [](std::span<const Event>) {};
  };

  // Starts the sink.
  explicit Feed(Setup setup);

  // The caller may change the route between two transactions.
  Route& route() { return selector_.route(); }
  // The delivery's events are picked from its batch: the stream's, a load's, or a chunk's, whose
  // last event is its mark.
  void deliver(Delivery delivery);
  // Between two transactions: schema events for the tables' present shapes, where they are due.
  void announce(const std::vector<SinkTable>& tables, BatchId next, Lsn at, Timestamp time);
  // See Sink::advance().
  std::optional<Instant> advance(Instant now);

 private:
  void deliver_selected(Delivery delivery);
  void deliver_chunk(const Delivery& chunk);
  void deliver_refreshed(BatchId next, std::shared_ptr<const Batch> batch,
                         std::span<const Event> events);
  void deliver_between(Delivery delivery);
  void write(Delivery delivery);
  void wait_for_commits(const Batch& batch);

  Setup setup_;
  Sink& sink_;
  Selector selector_;
  std::unique_ptr<Lookups> lookups_;
  Rewriter rewriter_;
  bool has_documents_;
  std::uint64_t load_batches_sent_ = 0;
  std::uint64_t stream_batches_sent_ = 0;
};

}  // namespace tidemark
