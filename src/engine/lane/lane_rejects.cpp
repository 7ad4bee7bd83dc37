#include "engine/lane/lane_rejects.h"

#include <bit>

#include "core/digest.h"
#include "core/packed_row.h"
#include "core/text.h"
#include "os/log.h"

namespace tidemark {
namespace {

std::string with_offer_to_set_aside(std::string_view fix) {
  constexpr std::string_view kSetting = R"(on_reject = "dead_letter")";
  if (fix.find(kSetting) != std::string_view::npos) return std::string{fix};
  return fmt::format("{}; or set {} to set such rows aside", fix, kSetting);
}

}  // namespace

// A row that is read from its table has no position.
std::string row_id_of(const Event& event) {
  std::string text = event.table == nullptr ? "" : event.table->name.text();
  text += event.position().value_or(Position{}).text();
  if (!event.position() && event.table != nullptr && !event.keyed_row().empty()) {
    const std::vector<std::size_t>& key = event.table->key;
    text += key.empty() ? pack(event.keyed_row()) : pack(event.keyed_row(), key);
  }
  return hex(sha256(text).substr(0, 8));
}

RowParksLane::RowParksLane(const RowRefused& refusal, std::string_view row_id)
    : StopError{refusal.cause(), with_offer_to_set_aside(refusal.fix())} {
  row_id.copy(row_id_.data(), row_id_.size());
}

bool LaneRejects::sets_aside(const Event& event) const {
  return setup_.sink.sets_rows_aside ||
         (event.transaction->was_read() && setup_.skipped_rows.contains(kEveryRowRead)) ||
         (!setup_.skipped_rows.empty() && setup_.skipped_rows.contains(row_id_of(event)));
}

bool LaneRejects::is_superseded(const Event& event) const {
  return event.table != nullptr && event.transaction->is_source_transaction() &&
         event.transaction->commit_lsn < setup_.superseded_below &&
         setup_.rereads.contains(event.table->id);
}

void LaneRejects::reject(const Event& event, const RowRefused& refusal) {
  const SinkConfig& sink = setup_.sink;
  bool must_go_on = false;
  if (const auto* const unusable = dynamic_cast<const UnusableChange*>(&refusal)) {
    if (sink.sink->capabilities().mirrors_tables) throw UnusableChange{*unusable};
    must_go_on = setup_.read_table_again != nullptr;
    if (must_go_on && setup_.read_table_again(unusable->table())) {
      log::warn_once(
          fmt::format("sink {}: {}; sending that table's rows again", sink.name, refusal.cause()));
      return;
    }
  }
  if (is_superseded(event)) return;
  if (!must_go_on && !sets_aside(event)) throw RowParksLane{refusal, row_id_of(event)};
  if (!letters_.add(event, refusal.cause())) return;
  std::uint64_t count = 0;
  setup_.monitor.with_sink(sink.name,
                           [&](SinkFigures& figures) { count = ++figures.dead_letters_total; });
  if (count <= 10 || std::has_single_bit(count)) {
    log::warning("sink {}: dead letter {} in {}: {}", sink.name, count,
                 sink.dead_letter_file.string(), refusal.cause());
  }
}

}  // namespace tidemark
