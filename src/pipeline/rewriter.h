#pragma once

#include <optional>
#include <vector>

#include "pipeline/outbox/outbox_router.h"
#include "pipeline/shaper.h"
#include "pipeline/sink_lane.h"
#include "sinks/sink.h"

namespace tidemark {

// Stands between the source's events and one sink's: fills holes, shapes rows, and routes the
// outbox. It also answers the sink's requests for missing values, which name columns as the sink
// knows them.
class Rewriter final : public SourceRows {
 public:
  Rewriter(const SinkLane& lane, SourceRows& source);

  // Event for event. The delivery's batch then owns the new rows too.
  void rewrite(Delivery& delivery);
  // For an event of the latest delivery.
  std::optional<Row> complete(const Event& event, const std::vector<std::size_t>& holes) override;

 private:
  [[nodiscard]] bool needs_mending(const Event& event) const;
  void mend(Event& event, Arena& arena);
  void fill(Event& event, std::size_t hole, Arena& arena);

  const SinkLane& lane_;
  Shaper shaper_;
  std::optional<OutboxRouter> outbox_;
  SourceRows& source_;
  // The latest delivery's events that have holes, as the source gave them.
  std::vector<Event> with_holes_;
  Arena completed_;
  bool has_missed_a_row_ = false;
};

}  // namespace tidemark
