#include "sinks/feldera/feed.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <utility>

#include "os/log.h"
#include "sinks/feldera/queries.h"

namespace tidemark::feldera {
namespace {

// A batch usually fits, but values read again from the source are not bounded by it.
constexpr std::size_t kMostUnsentBytes = 4 * kMiB;
constexpr std::size_t kRetractionRequestBytes = kMiB;
// When the next transaction would need a new Feldera transaction at once, keep a young one instead.
constexpr auto kShortestTransaction = std::chrono::milliseconds{100};

// Whether any source transaction among these whole ones needs more than one request.
bool needs_transaction(std::span<const Event> events) {
  const Table* previous = nullptr;
  for (const Event& event : events) {
    if (event.op == Op::Truncate) return true;
    if (event.table != nullptr && previous != nullptr && event.table->id != previous->id) {
      return true;
    }
    previous = event.table;
  }
  return false;
}

}  // namespace

Feed::Feed(Api& api, const std::map<TableId, const InputTable*>& targets, FeedOptions options,
           const SinkSession& session)
    : api_{api},
      options_{std::move(options)},
      source_{*session.source},
      receipts_{*session.receipts},
      uplink_{api, options_.timeout, session},
      replaying_{options_.transactions},
      inserted_{options_.scratch_dir} {
  std::vector<const InputTable*> tables;
  for (const auto& [id, target] : targets) {
    lanes_[id].target = target;
    tables.push_back(target);
  }
  const Stats found = api_.stats();
  const bool adopts = found.transaction_open && options_.transactions;
  if (adopts) {
    log::info("adopting the Feldera transaction that was left open");
    uplink_.begin();
  } else if (found.transaction_open) {
    log::warning("a Feldera transaction is open, and nothing completes until its owner commits it");
  }
  // A pause may be holding a dead process's last request.
  if (options_.after_abandoned_request || found.paused) {
    uplink_.outwait_strays(tables);
  } else if (adopts) {
    for (const InputTable* const table : tables) uplink_.cover(*table);
  }
}

void Feed::write(const Delivery& delivery) {
  if (delivery.ends_replay) replaying_ = false;
  const Transaction* const first =
      delivery.batch->empty() ? nullptr : delivery.batch->events().front().transaction;
  if (first != nullptr && first->is_refresh) {
    // The delivery that follows ends any transaction, and reports for both.
    for (const Event& event : delivery.events) add(event);
    send_all();
  } else if (first != nullptr && first->is_load) {
    write_load(delivery);
  } else {
    write_stream(delivery);
  }
  last_batch_ = delivery.id;
}

std::optional<Instant> Feed::advance() {
  api_.check_now_and_then();
  return uplink_.poll();
}

// A load must become durable before anything else comes, so it cannot wait inside a transaction.
void Feed::write_load(const Delivery& delivery) {
  streaming_atomically_ = false;
  if (!delivery.events.empty() && uplink_.in_transaction()) {
    log::warning(
        "committing the open Feldera transaction to make way for a load; views may show part of a "
        "source transaction until the replay that follows");
    commit();
  }
  for (const Event& event : delivery.events) add(event);
  send_all();
  // Another sink's load leaves an adopted transaction as it is, and is none of our business.
  uplink_.in_transaction() ? receipts_.durable_through(delivery.id) : uplink_.mark(delivery.id);
}

void Feed::write_stream(const Delivery& delivery) {
  streaming_atomically_ = options_.transactions;
  const std::span<const Event> events = delivery.events;
  const auto last_commit = std::ranges::find(std::views::reverse(events), Op::Commit, &Event::op);
  const std::span<const Event> whole{events.begin(), last_commit.base()};
  const std::span<const Event> unfinished{last_commit.base(), events.end()};

  if (!whole.empty()) {
    if (replaying_ || needs_transaction(whole)) begin_if_atomic();
    for (const Event& event : whole) add(event);
    send_all();
    inside_source_transaction_ = false;
  }
  const bool keep_going = !unfinished.empty() && uplink_.transaction_age() < kShortestTransaction;
  if (uplink_.in_transaction() && !replaying_ && !inside_source_transaction_ && !keep_going) {
    commit();
    uplink_.mark(last_batch_);
  }
  if (!unfinished.empty()) {
    begin_if_atomic();
    for (const Event& event : unfinished) add(event);
    send_all();
    inside_source_transaction_ = true;
  }
  if (!uplink_.in_transaction()) uplink_.mark(delivery.id);
}

void Feed::add(const Event& event) {
  if (event.table == nullptr) return;
  if (event.op == Op::Truncate) {
    truncate(event.table->id);
    begin_if_atomic();
    return;
  }
  Lane& lane = lanes_.at(event.table->id);
  const TableEncoder& encoder = encoder_for(lane, *event.table);
  start_request(lane);
  const std::size_t before = lane.events.size();
  const std::optional<Row> inserted = encoder.encode(event, source_, lane.events);
  if (inserted) ++lane.inserted_since_emptied;
  if (inserted && streaming_atomically_) note_inserted(event.table->id, encoder, *inserted);
  unsent_bytes_ += lane.events.size() - before;
  if (unsent_bytes_ < kMostUnsentBytes) return;
  begin_if_atomic();
  send_all();
}

void Feed::add_encoded(Lane& lane, std::string_view event) {
  start_request(lane);
  lane.events.append(event);
  if (lane.events.size() < kRetractionRequestBytes) return;
  send(lane);
  receipts_.still_working();
}

const TableEncoder& Feed::encoder_for(Lane& lane, const Table& shape) const {
  if (lane.encoder && &lane.encoder->shape() == &shape) return *lane.encoder;
  const TableEncoder& encoder =
      lane.encoder.emplace(shape.shared_from_this(), *lane.target, options_.nonfinite_as_null);
  // No ALTER can change what is already in the WAL, and inserts need no identity.
  if (const auto problem = encoder.identity_problem()) {
    log::warn_once(fmt::format(
        "in changes being read, {}; an update or delete among them would stop the pipeline",
        problem->cause()));
  }
  return encoder;
}

void Feed::start_request(Lane& lane) {
  if (lane.events.size() > 0) return;
  lane.events = std::exchange(spare_, {});
  lane.events.append('[');
}

void Feed::send(Lane& lane) {
  if (lane.events.size() == 0) return;
  if (lane.events.size() > 1) {
    lane.events.replace_last(']');
    uplink_.send(*lane.target, lane.events.view());
  }
  spare_ = std::exchange(lane.events, {});
  spare_.clear();
}

void Feed::send_all() {
  for (auto& [id, lane] : lanes_) send(lane);
  unsent_bytes_ = 0;
  if (!uplink_.in_transaction()) inserted_.truncate(0);
}

void Feed::begin_if_atomic() {
  if (streaming_atomically_) uplink_.begin();
}

void Feed::commit() {
  if (!uplink_.in_transaction()) return;
  uplink_.commit();
  inserted_.truncate(0);
  for (auto& [id, lane] : lanes_) {
    lane.inserted_from = 0;
    if (std::exchange(lane.emptied_in_transaction, false)) check_emptied(lane);
  }
}

void Feed::truncate(TableId id) {
  Lane& lane = lanes_.at(id);
  // Without a key, a row that is deleted twice is an error, so the query must see every change.
  if (!lane.target->has_key()) {
    send_all();
    commit();
  }
  // They would be deleted again at once.
  lane.events = {};
  lane.inserted_since_emptied = 0;

  if (!uplink_.in_transaction()) {
    uplink_.cover(*lane.target);
    uplink_.settle();
    if (delete_visible_rows(lane)) check_emptied(lane);
    return;
  }

  if (!std::exchange(lane.emptied_in_transaction, true)) delete_visible_rows(lane);
  const std::string prefix = fmt::format("{} ", id);
  inserted_.seek(std::exchange(lane.inserted_from, inserted_.size()));
  while (const auto record = inserted_.read_next()) {
    if (record->starts_with(prefix)) add_encoded(lane, record->substr(prefix.size()));
  }
  send(lane);
}

// Nothing is deleted until the list is known to be whole.
bool Feed::delete_visible_rows(Lane& lane) {
  RecordFile deletes =
      list_deletes(api_, *lane.target, options_.scratch_dir, [this] { receipts_.still_working(); });
  while (const auto event = deletes.read_next()) add_encoded(lane, *event);
  send(lane);
  return deletes.size() > 0;
}

// Deleting a key that is spelled wrongly does nothing, and says nothing.
void Feed::check_emptied(const Lane& lane) {
  uplink_.settle();
  const std::uint64_t rows = count_rows(api_, *lane.target);
  if (rows <= lane.inserted_since_emptied) return;
  throw RetryError{
      fmt::format("Feldera table {} kept at least {} rows that were to be deleted; restarting the "
                  "Feldera pipeline empties it",
                  display_identifier(lane.target->name.text), rows - lane.inserted_since_emptied)};
}

// Done before it is known whether a transaction will be needed, and forgotten if none was.
void Feed::note_inserted(TableId id, const TableEncoder& encoder, Row row) {
  record_.clear();
  record_.append_number(id);
  record_.append(' ');
  encoder.encode_delete(row, record_);
  inserted_.append(record_.view());
}

}  // namespace tidemark::feldera
