#include "pipeline/sink_worker.h"

#include <ranges>

#include "sources/postgres/documents/document_refresher.h"
#include "transform/sink_view.h"
#include "transform/rewriter.h"
#include "sources/postgres/read/row_reader.h"
#include "sources/postgres/server.h"

namespace tidemark {

namespace {

void wait_for_commits(const Batch& batch, postgres::BriefConnection& sql,
                      const std::stop_token& stop) {
  std::vector<Xid> xids;
  for (const Event& event : batch.events()) {
    const std::optional<Xid> xid = event.transaction->xid;
    if (xid && (xids.empty() || xids.back() != xid)) xids.push_back(*xid);
  }
  if (!xids.empty()) postgres::wait_until_visible(sql.get(), xids, stop);
}

}  // namespace

SinkWorker::SinkWorker(const Config& config, Setup setup, Mailbox& mailbox)
    : config_{config},
      setup_{std::move(setup)},
      sink_{*setup_.lane.sink},
      selector_{setup_.lane.route},
      mailbox_{mailbox},
      dead_letters_{setup_.lane.name, setup_.lane.dead_letter_file, *setup_.lane.dead_letters},
      horizon_{setup_.lane.horizon},
      thread_{[this](const std::stop_token& stop) {
        try {
          blaming_sink(setup_.lane.name, [&] { run(stop); });
        } catch (...) {
          failed_ = true;
          mailbox_.fail(std::current_exception());
        }
      }} {}

SinkWorker::~SinkWorker() {
  thread_.request_stop();
  thread_.join();
  // While this object and the mailbox live, since the sink may hold batches and send receipts.
  sink_.close();
}

void SinkWorker::submit(Delivery delivery) {
  ++unaccepted_;
  {
    const std::scoped_lock lock{mutex_};
    queue_.push_back(std::move(delivery));
  }
  arrived_.notify_one();
}

Reach SinkWorker::reach_through(BatchId batch) {
  const std::scoped_lock lock{mutex_};
  while (reaches_.size() > 1 && reaches_[1].first <= batch) reaches_.pop_front();
  return reaches_.front().second;
}

void SinkWorker::durable_through(BatchId batch) {
  dead_letters_.sync();
  mailbox_.post({setup_.index, Receipt::Kind::Durable, batch});
}

void SinkWorker::holding(std::size_t bytes) {
  if (bytes > held_bytes_) mailbox_.spend(bytes - held_bytes_);
  if (bytes < held_bytes_) mailbox_.refund(held_bytes_ - bytes);
  held_bytes_ = bytes;
}

void SinkWorker::retrying(std::string_view why) {
  const std::scoped_lock lock{mutex_};
  retries_ = {retries_.first + 1, std::string{why}};
}

std::pair<std::uint64_t, std::string> SinkWorker::take_retries() {
  const std::scoped_lock lock{mutex_};
  return std::exchange(retries_, {});
}

void SinkWorker::show(Lsn durable) {
  const std::scoped_lock lock{mutex_};
  to_show_ = durable;
  arrived_.notify_one();
}

// While there are batches to deliver, showing takes at most a fifth of the time.
void SinkWorker::show_if_due() {
  std::unique_lock lock{mutex_};
  const Lsn position = to_show_;
  const Instant before = Clock::now();
  if (position <= shown() || (!queue_.empty() && before < next_show_)) return;
  lock.unlock();
  sink_.show();
  shown_ = position;
  next_show_ = before + (5 * (Clock::now() - before));
  mailbox_.wakeup().notify();
}

void SinkWorker::run(const std::stop_token& stop) {
  postgres::RowReader source{config_.source.endpoint, stop};
  Rewriter rewriter{setup_.lane, source, dead_letters_};
  DocumentRefresher documents{config_, setup_.lane.documents, setup_.lane.route, stop};
  setup_.require_lease();
  sink_.start({.epoch = setup_.epoch,
               .receipts = this,
               .source = &rewriter,
               .rejects = &dead_letters_,
               .require_lease = setup_.require_lease,
               .stop = stop});
  while (!stop.stop_requested()) {
    setup_.require_lease();
    show_if_due();
    const Instant soon = Clock::now() + std::chrono::seconds{1};
    const Instant again = std::min(sink_.advance().value_or(soon), soon);
    source.connection().close_if_old(Clock::now());
    documents.close_if_old(Clock::now());
    std::unique_lock lock{mutex_};
    arrived_.wait_until(lock, stop, again,
                        [this] { return !queue_.empty() || to_show_ > shown(); });
    if (queue_.empty()) continue;
    Delivery delivery = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    const Instant began = Clock::now();
    const BatchId id = delivery.id;

    if (!delivery.batch->empty() && delivery.batch->events().front().transaction->is_refresh) {
      deliver_chunk(delivery, documents, rewriter);
      delivery.batch = std::make_shared<Batch>();
    }
    documents.refresh(*delivery.batch, [&](const std::shared_ptr<const Batch>& rows) {
      deliver_refreshed(delivery.id, rows, rows->events(), rewriter);
    });
    if (sink_.capabilities().needs_visible_commits)
      wait_for_commits(*delivery.batch, source.connection(), stop);
    deliver(std::move(delivery), rewriter);
    busy_ticks_ += (Clock::now() - began).count();
    --unaccepted_;
    mailbox_.post({setup_.index, Receipt::Kind::Accepted, id});
  }
}

void SinkWorker::deliver(Delivery delivery, Rewriter& rewriter) {
  using Step = CrashPoint::Step;
  delivery.events = selector_.select(*delivery.batch);
  const bool loads = !delivery.events.empty() && delivery.events.back().op == Op::Read;
  const bool streams = !delivery.events.empty() && !delivery.events.back().transaction->is_load;
  if (streams) {
    const SinkLane& lane = setup_.lane;
    if (const Lsn last = delivery.events.back().transaction->commit_lsn;
        lane.record_horizon && last > horizon_) {
      lane.record_horizon(last);
      horizon_ = last;
    }
    setup_.crash_point.pass(Step::BeforeSend, stream_batches_sent_);
  }
  const BatchId id = delivery.id;
  rewriter.rewrite(std::move(delivery), id - 1, [&](Delivery piece) {
    if (streams && !piece.events.empty()) note_reach(id, piece.events);
    if (piece.id != id) {
      deliver_between(std::move(piece));
      return;
    }
    setup_.require_lease();
    sink_.write(std::move(piece));
  });
  if (loads) setup_.crash_point.pass(Step::DuringSnapshot, ++load_batches_sent_);
  if (streams) setup_.crash_point.pass(Step::AfterSend, ++stream_batches_sent_);
}

// A backfill's rows, and last its mark.
void SinkWorker::deliver_chunk(const Delivery& chunk, DocumentRefresher& documents,
                               Rewriter& rewriter) {
  std::span<const Event> events = chunk.batch->events();
  if (documents.builds(*events.front().table)) {
    documents.build_listed(*chunk.batch, [&](const std::shared_ptr<const Batch>& rows) {
      deliver_refreshed(chunk.id, rows, rows->events(), rewriter);
    });
    events = events.last(1);
  }
  if (!sink_.capabilities().records_loads) events = events.first(events.size() - 1);
  if (!events.empty()) deliver_refreshed(chunk.id, chunk.batch, events, rewriter);
  setup_.crash_point.pass(CrashPoint::Step::DuringSnapshot, ++load_batches_sent_);
}

void SinkWorker::deliver_refreshed(BatchId next, std::shared_ptr<const Batch> batch,
                                   std::span<const Event> events, Rewriter& rewriter) {
  Delivery delivery{
      .id = next - 1, .events = {events.begin(), events.end()}, .batch = std::move(batch)};
  rewriter.rewrite(std::move(delivery), next - 1,
                   [this](Delivery piece) { deliver_between(std::move(piece)); });
}

// It repeats the id of the last whole batch, so its being durable confirms nothing.
void SinkWorker::deliver_between(Delivery delivery) {
  setup_.require_lease();
  sink_.write(std::move(delivery));
  sink_.advance();
  still_working();
}

void SinkWorker::note_reach(BatchId batch, std::span<const Event> events) {
  const std::scoped_lock lock{mutex_};
  Reach reach{events.back().position(), reaches_.back().second.last_change};
  for (const Event& event : std::views::reverse(events)) {
    if ((event.op == Op::Begin || event.op == Op::Commit) && !sink_.capabilities().records_loads)
      continue;
    reach.last_change = event.position();
    break;
  }
  reaches_.emplace_back(batch, reach);
}

}  // namespace tidemark
