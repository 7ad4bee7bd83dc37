#pragma once

#include <optional>
#include <vector>

#include "transform/outbox_router.h"
#include "transform/shaper.h"
#include "pipeline/sink_lane.h"
#include "sinks/sink.h"

namespace tidemark {

// Stands between the source's events and one sink's: fills holes, shapes rows, and routes the
// outbox. It also answers the sink's requests for missing values, which name columns as the sink
// knows them.
class Rewriter final : public SourceRows {
 public:
  Rewriter(const SinkLane& lane, SourceRows& source, Rejects& rejects);

  // Event for event, but for rows with bad text. The batch that is sent owns the new rows too.
  // Values that are read again would not fit in memory all at once, so the delivery may be sent in
  // pieces. All but the last have `id_of_piece`.
  void rewrite(Delivery delivery, BatchId id_of_piece, const std::function<void(Delivery)>& send);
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
  // Null if bad rows are passed over.
  Rejects* rejects_;
  // For the piece in hand.
  std::size_t bytes_read_again_ = 0;
  // The latest delivery's events that have holes, as the source gave them.
  std::vector<Event> with_holes_;
  Arena completed_;
  bool has_missed_a_row_ = false;
};

}  // namespace tidemark
