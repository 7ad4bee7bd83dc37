#include "core/selector.h"

#include <utility>

namespace tidemark {

std::vector<Event> Selector::select(const Batch& batch) {
  std::vector<Event> selected;
  selected.reserve(batch.events().size() + batch.commits() + 1);
  const auto keep_unless_held = [&](const Event& event) {
    const auto position = event.position();
    if (!position || position > route_.held) selected.push_back(event);
  };

  for (const Event& event : batch.events()) {
    if (event.op == Op::Commit) {
      if (std::exchange(transaction_open_, false) || resumes_inside(*event.transaction)) {
        keep_unless_held(event);
      }
    } else if (const bool wanted = wants(event); wanted || moves_position(event)) {
      if (event.transaction->is_source_transaction() && !std::exchange(transaction_open_, true)) {
        keep_unless_held({.op = Op::Begin, .transaction = event.transaction});
      }
      if (wanted) keep_unless_held(event);
    }
  }
  return selected;
}

bool Selector::moves_position(const Event& change) const {
  return change.table != nullptr && route_.tables[change.table->id].moves_position &&
         change.transaction->is_source_transaction();
}

bool Selector::wants(const Event& change) const {
  if (change.op == Op::Message) {
    return route_.wants_message ? route_.wants_message(change.new_row[0].text()) : route_.messages;
  }
  const TableRoute& table = route_.tables[change.table->id];
  if (!table.operations.has(change.op)) return false;
  if (change.transaction->was_read()) return table.streamed;
  return table.streamed && change.transaction->commit_lsn >= table.skip_below;
}

// The sink is owed the commit of a transaction that it began, even if a load replaced the rest.
bool Selector::resumes_inside(const Transaction& transaction) const {
  return transaction.is_source_transaction() && route_.held &&
         route_.held->commit_lsn == transaction.commit_lsn &&
         *route_.held >= Position::begin_of(transaction.commit_lsn);
}

}  // namespace tidemark
