#include "sinks/feldera/feed.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <utility>

#include "os/log.h"
#include "sinks/feldera/event_stream.h"
#include "sinks/feldera/undo.h"

namespace tidemark::feldera {
namespace {

// A batch usually fits, but values read again from the source are not bounded by it.
constexpr std::size_t kMostUnsentBytes = 4 * kMiB;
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

Feed::Feed(Api& api, const std::vector<InputTable>& inputs,
           const std::map<TableId, const InputTable*>& targets, Ownership& ownership,
           FeedOptions options, const SinkSession& session)
    : api_{api},
      inputs_{inputs},
      ownership_{ownership},
      options_{std::move(options)},
      epoch_{session.epoch.id},
      source_{*session.source},
      receipts_{*session.receipts},
      rejects_{*session.rejects},
      on_progress_{[this] { receipts_.still_working(); }},
      uplink_{api, {options_.timeout}, session},
      emptier_{api, uplink_, ownership, options_.scratch_dir, on_progress_},
      replaying_{options_.transactions},
      touched_{options_.touched_keys_file} {
  for (const auto& [id, target] : targets) lanes_[id].target = target;
}

void Feed::recover() {
  ownership_.save_planned_columns();
  const Stats found = api_.stats();
  const std::uint64_t open = found.open_transaction.value_or(0);
  // A standby may have added to the transaction since.
  const bool is_on_record = touched_.resume(found.incarnation, open) && !options_.has_standbys;
  if (open == 0) {
    touched_.clear();
  } else if (is_on_record || options_.transactions) {
    log::info("adopting the Feldera transaction that was left open");
    uplink_.adopt(open);
    if (!is_on_record)
      touched_.begin({found.incarnation, open, epoch_, !found.transaction_has_input});
  } else {
    log::warning("a Feldera transaction is open, and nothing completes until its owner commits it");
  }

  std::vector<const InputTable*> tables;
  std::set<std::string> no_longer_fed = touched_.tables();
  for (const auto& [id, lane] : lanes_) {
    tables.push_back(lane.target);
    no_longer_fed.erase(lane.target->name.text);
  }
  // A pause may be holding a dead process's last request.
  if (options_.after_abandoned_request || found.paused) {
    uplink_.outwait_strays(tables);
  } else if (uplink_.in_transaction()) {
    for (const InputTable* const table : tables) uplink_.cover(*table);
  }
  const bool replay_completes_it =
      options_.transactions && touched_.subject().epoch == epoch_ && no_longer_fed.empty();
  if (uplink_.in_transaction() && !replay_completes_it) undo();
}

void Feed::write(const Delivery& delivery) {
  if (delivery.ends_replay) {
    replaying_ = false;
    // The replay brought nothing, so it has not completed whatever the transaction holds.
    if (uplink_.in_transaction() && !has_streamed_) undo();
  }
  const Transaction* const first =
      delivery.batch->empty() ? nullptr : delivery.batch->events().front().transaction;
  if (first != nullptr && first->is_refresh()) {
    // The delivery that follows ends any transaction, and reports for both.
    for (const Event& event : delivery.events) add(event);
    send_all();
  } else if (first != nullptr && first->is_snapshot()) {
    write_load(delivery);
  } else {
    write_stream(delivery);
  }
  last_batch_ = delivery.id;
}

std::optional<Instant> Feed::advance() {
  api_.check_now_and_then();
  // The stats are refreshed only once a second, so looking more often would show nothing new.
  if (Clock::now() >= next_watch_) {
    for (const auto& [id, lane] : lanes_) ownership_.watch(*lane.target, api_.latest_stats());
    next_watch_ = Clock::now() + std::chrono::seconds{1};
  }
  return uplink_.poll();
}

// A load must become durable before anything else comes, so it cannot wait inside a transaction.
void Feed::write_load(const Delivery& delivery) {
  streaming_atomically_ = false;
  if (!delivery.events.empty() && uplink_.in_transaction()) undo();
  for (const Event& event : delivery.events) add(event);
  send_all();
  // A delivery of another sink's load is empty here, and leaves an adopted transaction open.
  uplink_.in_transaction() ? receipts_.durable_through(delivery.id) : uplink_.mark(delivery.id);
}

void Feed::write_stream(const Delivery& delivery) {
  streaming_atomically_ = options_.transactions;
  const std::span<const Event> events = delivery.events;
  has_streamed_ = has_streamed_ || !events.empty();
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
    truncate(*event.table);
    begin_if_atomic();
    return;
  }
  Lane& lane = lanes_.at(event.table->id);
  const TableEncoder& encoder = encoder_for(lane, *event.table);
  start_request(lane);
  const std::size_t before = lane.events.size();
  const bool notes_keys = streaming_atomically_ || uplink_.in_transaction();
  rejects_.guard(event, [&] {
    if (encoder.encode(event, source_, lane.events, notes_keys ? &unrecorded_keys_ : nullptr))
      ++lane.inserted_since_emptied;
  });
  unsent_bytes_ += lane.events.size() - before;
  if (unsent_bytes_ < kMostUnsentBytes) return;
  begin_if_atomic();
  send_all();
}

const TableEncoder& Feed::encoder_for(Lane& lane, const Table& shape) const {
  if (lane.encoder && &lane.encoder->shape() == &shape) return *lane.encoder;
  const TableEncoder& encoder =
      lane.encoder.emplace(shape.shared_from_this(), *lane.target, options_.nonfinite_as_null);
  // No ALTER can change what is already in the WAL, and inserts need no identity.
  if (const auto problem = encoder.identity_problem()) {
    log::warn_once(
        fmt::format("in changes being read, {}; an update or delete among them brings a backfill",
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
    ownership_.feed(api_, *lane.target, lane.events.view(),
                    [&] { uplink_.send(*lane.target, lane.events.view()); });
  }
  spare_ = std::exchange(lane.events, {});
  spare_.clear();
}

void Feed::send_all() {
  if (uplink_.in_transaction()) record_keys();
  unrecorded_keys_.clear();
  for (auto& [id, lane] : lanes_) send(lane);
  unsent_bytes_ = 0;
}

void Feed::record_keys() {
  if (unrecorded_keys_.size() > 0) touched_.add(unrecorded_keys_.view());
  unrecorded_keys_.clear();
}

void Feed::begin_if_atomic() {
  if (!streaming_atomically_ || uplink_.in_transaction()) return;
  const bool is_ours = uplink_.begin();
  touched_.begin({api_.incarnation(), uplink_.transaction(), epoch_, is_ours});
}

void Feed::commit() {
  if (!uplink_.in_transaction()) return;
  uplink_.commit();
  touched_.clear();
  for (auto& [id, lane] : lanes_) {
    lane.touched_from = 0;
    lane.emptied_in_transaction = false;
    if (std::exchange(lane.needs_count, false))
      emptier_.check_emptied(*lane.target, lane.inserted_since_emptied);
  }
}

// Only for a transaction that an earlier session began, and that this one has adopted.
void Feed::undo() {
  undo_transaction(api_, uplink_, touched_, inputs_, options_.scratch_dir, on_progress_);
}

void Feed::truncate(const Table& shape) {
  Lane& lane = lanes_.at(shape.id);
  const InputTable& target = *lane.target;
  // Without a key, a row that is deleted twice is an error, so the query must see every change.
  if (!target.has_key()) {
    send_all();
    commit();
  }
  // The table's unsent events are dropped, since the truncate would delete their rows at once.
  lane.events = {};
  lane.inserted_since_emptied = 0;

  if (!uplink_.in_transaction()) {
    uplink_.cover(target);
    uplink_.settle();
    if (emptier_.delete_visible_rows(shape.name, target)) emptier_.check_emptied(target, 0);
    return;
  }

  record_keys();
  if (!std::exchange(lane.emptied_in_transaction, true)) {
    lane.needs_count = emptier_.delete_visible_rows(shape.name, target, [&] {
      touched_.add(TouchedKeys::line_start(target.name.text) + '\n');
    });
  }
  EventStream deletes{uplink_, target, on_progress_};
  touched_.for_each(target.name.text, std::exchange(lane.touched_from, touched_.end()),
                    [&](std::string_view key) {
                      if (!key.empty()) deletes.add("delete", key);
                    });
  deletes.flush();
}

}  // namespace tidemark::feldera
