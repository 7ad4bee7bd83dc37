#pragma once

#include <optional>
#include <vector>

#include "core/selector.h"
#include "sinks/sink.h"
#include "transform/outbox_router.h"
#include "transform/row_logic.h"
#include "transform/shaper.h"
#include "transform/unchanged_values.h"

namespace tidemark {

// Stands between the source's events and one sink's: fills holes (unchanged TOAST values that an
// update left out), filters and shapes rows, and routes the outbox. It also answers the sink's
// requests for missing values, which name columns as the sink knows them.
class Rewriter final : public SourceRows {
 public:
  struct Setup {
    const Route& route;
    Shaper shaper;
    const OutboxConfig* outbox = nullptr;
    // See Survey::may_have_bad_text.
    bool may_meet_bad_text = false;
    bool is_for_mirror = false;
    // See SinkSession.
    std::function<bool(TableId)> is_being_read;
    // See SinkCapabilities.
    std::vector<std::string> routing_columns;
  };

  // Without `rejects`, a bad row is only logged.
  Rewriter(Setup setup, SourceRows& source, Rejects* rejects);

  // The event is shaped first, since it may become a dead letter.
  void reject_defective(const Event& event);

  // Event for event, but for bad rows and those filtered out. The batch that is sent owns the new
  // rows too. Values that are read again would not fit in memory all at once, so the delivery may
  // be sent in pieces. All but the last have `id_of_piece`.
  void rewrite(Delivery delivery, BatchId id_of_piece, const std::function<void(Delivery)>& send);
  // `event` must belong to the latest delivery.
  std::optional<Row> complete(const Event& event, const std::vector<std::size_t>& holes) override;
  std::optional<Row> look_up(const Table& table, Row keyed) override;

 private:
  void reject(const Event& event, const UnusableChange& refusal);
  // The event in the sink's columns. Empty if the sink is not to get it.
  std::optional<Event> shape(Event event, Arena& arena);
  std::optional<Event> evaluate(Event& event, const ShapePlan& plan, Arena& arena);
  std::optional<Event> pass_unjudged(Event event, const ShapePlan& plan, Arena& arena);
  void reject_unevaluated(Event event, const ShapePlan& plan, const RowRefused& refusal,
                          Arena& arena);
  [[nodiscard]] bool needs_filling(const Event& event) const;
  void fill_unchanged(Event& event, Arena& arena);
  bool fill(Event& event, std::size_t hole, Arena& arena);
  RowLogic::Recall recall(Event& event, std::size_t hole, Arena& arena);
  // Reads the holes of an event that is still in the source's columns.
  std::optional<Row> read_again(const Event& event, const std::vector<std::size_t>& holes);
  // False if there is no `whole` row.
  bool take_value(Event& event, std::optional<Row> whole, std::size_t hole, Arena& arena);

  Setup setup_;
  Shaper& shaper_ = setup_.shaper;
  std::optional<OutboxRouter> outbox_;
  SourceRows& source_;
  Rejects* rejects_;
  RowLogic logic_;
  UnchangedValues unchanged_{source_};
  // The batch of the delivery that is being rewritten.
  const Batch* batch_ = nullptr;
  // Bytes read from the source for the piece of the delivery that is being built.
  std::size_t bytes_read_again_ = 0;
  // The latest delivery's events that have holes, as the source gave them.
  std::vector<Event> with_holes_;
  Arena completed_;
  bool has_missed_a_row_ = false;
};

}  // namespace tidemark
