#include "transform/feed.h"

#include "os/log.h"

namespace tidemark {

Feed::Feed(Setup setup)
    : setup_{std::move(setup)},
      sink_{setup_.sink},
      selector_{std::move(setup_.route)},
      lookups_{setup_.survey->lookups(setup_.session.stop)},
      rewriter_{{selector_.route(), std::move(setup_.shaper), setup_.outbox,
                 setup_.survey->may_have_bad_text, sink_.capabilities().mirrors_tables,
                 setup_.session.is_being_read, sink_.capabilities().routing_columns},
                *lookups_,
                setup_.session.rejects},
      has_documents_{std::ranges::any_of(setup_.survey->tables, &SurveyedTable::is_document)} {
  setup_.session.source = &rewriter_;
  setup_.session.require_lease();
  sink_.start(setup_.session);
}

std::optional<Instant> Feed::advance(Instant now) {
  setup_.session.require_lease();
  lookups_->close_if_old(now);
  return sink_.advance();
}

void Feed::deliver(Delivery delivery) {
  if (!delivery.batch->empty() && delivery.batch->events().front().transaction->is_refresh()) {
    deliver_chunk(delivery);
    delivery.batch = std::make_shared<Batch>();
  }
  if (has_documents_) {
    lookups_->rebuild_documents(
        *delivery.batch, route(), [&](const std::shared_ptr<const Batch>& rows) {
          std::vector<Event> events{rows->events().begin(), rows->events().end()};
          for (Event& event : events) event.is_read_by_key = true;
          deliver_refreshed(delivery.id, rows, events);
        });
  }
  if (sink_.capabilities().needs_visible_commits) wait_for_commits(*delivery.batch);
  deliver_selected(std::move(delivery));
}

void Feed::wait_for_commits(const Batch& batch) {
  std::vector<Xid> xids;
  for (const Event& event : batch.events()) {
    const std::optional<Xid> xid = event.transaction->xid;
    if (xid && (xids.empty() || xids.back() != xid)) xids.push_back(*xid);
  }
  if (!xids.empty()) lookups_->wait_until_visible(xids);
}

void Feed::deliver_selected(Delivery delivery) {
  using Step = CrashPoint::Step;
  delivery.events = selector_.select(*delivery.batch);
  if (delivery.batch->has_defects()) {
    std::erase_if(delivery.events, [this](const Event& event) {
      if (event.defect != Defect::None) rewriter_.reject_defective(event);
      return event.defect != Defect::None;
    });
  }
  setup_.inspect(delivery.events);
  const bool loads = !delivery.events.empty() && delivery.events.back().op == Op::Read;
  const bool streams = !delivery.events.empty() && !delivery.events.back().transaction->was_read();
  const BatchId id = delivery.id;
  // Some sinks report a batch durable before their write returns.
  if (streams) setup_.crash_point.approach(Step::AfterSend, stream_batches_sent_ + 1);
  rewriter_.rewrite(std::move(delivery), id - 1, [&](Delivery piece) {
    if (streams && !piece.events.empty()) setup_.before_stream(piece.events);
    if (streams) setup_.crash_point.pass(Step::BeforeSend, stream_batches_sent_);
    if (piece.id != id) {
      deliver_between(std::move(piece));
      return;
    }
    write(std::move(piece));
  });
  if (loads) setup_.crash_point.pass(Step::DuringSnapshot, ++load_batches_sent_);
  if (streams) setup_.crash_point.pass(Step::AfterSend, ++stream_batches_sent_);
}

void Feed::deliver_chunk(const Delivery& chunk) {
  std::span<const Event> events = chunk.batch->events();
  if (setup_.survey->tables[events.front().table->id].is_document()) {
    lookups_->build_documents(*chunk.batch, route(), [&](const std::shared_ptr<const Batch>& rows) {
      deliver_refreshed(chunk.id, rows, rows->events());
    });
    events = events.last(1);
  }
  if (!route().tables[events.back().table->id].operations.has(Op::Loaded))
    events = events.first(events.size() - 1);
  if (!events.empty()) deliver_refreshed(chunk.id, chunk.batch, events);
  setup_.crash_point.pass(CrashPoint::Step::DuringSnapshot, ++load_batches_sent_);
}

void Feed::deliver_refreshed(BatchId next, std::shared_ptr<const Batch> batch,
                             std::span<const Event> events) {
  setup_.inspect(events);
  Delivery delivery{
      .id = next - 1, .events = {events.begin(), events.end()}, .batch = std::move(batch)};
  rewriter_.rewrite(std::move(delivery), next - 1,
                    [this](Delivery piece) { deliver_between(std::move(piece)); });
}

// A schema event has no position, so that the changes' own are the same with it and without.
void Feed::write(Delivery delivery) {
  setup_.session.require_lease();
  std::shared_ptr<Batch> announcements;
  const Table* last = nullptr;
  for (std::size_t i = 0; setup_.must_announce && i < delivery.events.size(); ++i) {
    const Event change = delivery.events[i];
    if (change.op > Op::Truncate || std::exchange(last, change.table) == change.table ||
        !setup_.must_announce(*change.table))
      continue;
    if (!announcements) announcements = std::make_shared<Batch>();
    announcements->enter({change.transaction->commit_lsn, change.transaction->xid,
                          change.transaction->time, "", EventSource::Refresh});
    announcements->add({.op = Op::Schema, .table = change.table, .seq = change.seq});
    delivery.events.insert(delivery.events.begin() + static_cast<std::ptrdiff_t>(i++),
                           announcements->events().back());
  }
  if (announcements) announcements->borrow(std::exchange(delivery.batch, announcements));
  sink_.write(std::move(delivery));
}

void Feed::announce(const std::vector<SinkTable>& tables, BatchId next, Lsn at, Timestamp time) {
  const auto batch = std::make_shared<Batch>();
  batch->enter({.commit_lsn = at, .time = time, .source = EventSource::Refresh});
  for (const SinkTable& table : tables) {
    if (setup_.must_announce(*table.shape))
      batch->add({.op = Op::Schema, .table = table.shape.get()});
  }
  if (batch->empty()) return;
  deliver_between(
      {.id = next - 1, .events = {batch->events().begin(), batch->events().end()}, .batch = batch});
}

// Such a delivery repeats the id of the last whole batch, so its being durable confirms nothing.
void Feed::deliver_between(Delivery delivery) {
  write(std::move(delivery));
  sink_.advance();
  setup_.session.receipts->still_working();
}

}  // namespace tidemark
