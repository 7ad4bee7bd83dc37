#pragma once

#include <functional>
#include <memory>

#include "core/error.h"
#include "transform/lua/sandbox.h"

namespace tidemark {

// Applies `where`, `changed` and `compute` to events, and the rest of the plan with them.
class RowLogic {
 public:
  // How the reading of a value that an update left out has ended.
  enum class Recall : std::uint8_t { Filled, Gone, MayBeNewer };

  struct Setup {
    bool is_for_mirror = false;
    std::vector<std::string> routing_columns;
    // Fills a column that the event left unchanged. False if its row has gone from the source.
    std::function<bool(Event&, std::size_t column, Arena&)> fill;
    // Whether the sink may hold rows that the filter would not pass, or lack some that it would.
    std::function<bool(const Event&)> is_being_mended = [](const Event&) { return false; };
    // As `fill`, but only with the very value that the update left there.
    std::function<Recall(Event&, std::size_t column, Arena&)> recall;
    // See TableRoute.
    std::function<bool(const Event&)> had_other_rules = [](const Event&) { return false; };
  };

  explicit RowLogic(Setup setup) : setup_{std::move(setup)} {}

  // What the sink is to be told of the source's event, if anything, still in the source's columns.
  // Throws RowRefused if an expression fails on the new row, or a log's cannot be run on it.
  std::optional<Event> select(Event event, const ShapePlan& plan, Arena& arena);
  // For an event that was selected: the event in the sink's columns. Throws likewise. `event` gains
  // the values that had to be read, and with `fills_all` each that the sink gets.
  Event shape(Event& event, const ShapePlan& plan, Arena& arena, bool fills_all = false);
  // For an update that select() or shape() refused: the delete, in the sink's columns, that takes
  // the row from its old route or key. A redrive reads only the present row, which names neither.
  std::optional<Event> departure(const Event& update, const ShapePlan& plan, Arena& arena);
  // select() and shape(), for a row as it is read from its table. Nothing if it is filtered out.
  std::optional<Row> shape_row(Row row, const ShapePlan& plan, Arena& arena);

 private:
  enum class Verdict : std::uint8_t { In, Out, Unknown };

  Verdict judge_new(Event& event, const ShapePlan& plan, bool by_change, Arena& arena);
  Verdict judge_old(const Event& event, const ShapePlan& plan, Arena& arena);
  Verdict judge_failure(const Expression& expression, const Event& event, const ShapePlan& plan,
                        Arena& arena);
  std::optional<Event> filter_rows(Event event, const ShapePlan& plan, Arena& arena);
  void fill_sent_holes(Event& event, const ShapePlan& plan, Arena& arena);
  bool moves(const Event& update, const ShapePlan& plan, Arena& arena);
  [[nodiscard]] std::vector<std::size_t> routing_columns(const ShapePlan& plan) const;
  lua::Outcome value_in(const lua::Frame& frame, std::size_t shaped_column, Arena& arena);
  void withhold_unjudged(Event& event, const ShapePlan& plan, Arena& arena);
  Event compute(Event& event, const ShapePlan& plan, Arena& arena);
  Row compute_old(const Event& event, Row computed, const ShapePlan& plan, Arena& arena);
  lua::Outcome run_on_new(const Expression& expression, const Type& type, Event& event,
                          const ShapePlan& plan, Arena& arena);
  lua::Sandbox& sandbox();

  Setup setup_;
  // Made on first use.
  std::unique_ptr<lua::Sandbox> sandbox_;
  // The remaining fields describe the event in hand. This one is how the last reading of a value
  // ended.
  Recall recalled_ = Recall::Filled;
  // The sink may lack the event's row, and so has no value to keep.
  bool needs_all_values_ = false;
  // Why it cannot be told whether the sink holds its old row, if no key could remove that.
  std::optional<RowRefused> doubt_of_old_;
  // Where the event's old row stood, and that row if all but its key is withheld.
  Verdict was_ = Verdict::In;
  Row withheld_;
  std::vector<Value> row_before_;
};

}  // namespace tidemark
