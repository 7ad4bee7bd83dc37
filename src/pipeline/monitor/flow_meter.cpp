#include "pipeline/monitor/flow_meter.h"

#include <utility>

#include "pipeline/sink_worker.h"

namespace tidemark {
namespace {

Timestamp on_our_clock(Timestamp server_time, const Status& status) {
  return server_time - std::chrono::duration_cast<Timestamp::duration>(
                           status.wal ? status.wal->clock_lead : Duration{});
}

}  // namespace

FlowMeter::FlowMeter(Monitor& monitor, Mailbox& mailbox, std::size_t sinks)
    : monitor_{monitor}, seen_(sinks) {
  monitor_.attach(&mailbox);
}

FlowMeter::~FlowMeter() { monitor_.attach(nullptr); }

void FlowMeter::count(BatchId id, const Batch& batch) {
  Mark mark{.batch = id, .position = marks_.back().position, .commits = batch.commits()};
  std::map<const Table*, TableFigures> counts;
  const Table* table = nullptr;
  TableFigures* figures = nullptr;
  for (const Event& event : batch.events()) {
    const Transaction& transaction = *event.transaction;
    if (!mark.oldest_commit && !transaction.is_load) mark.oldest_commit = transaction.time;
    if (event.op == Op::Commit) mark.position = std::max(mark.position, event.wal_record);
    if (event.op > Op::Truncate || (event.op == Op::Truncate && transaction.is_load)) continue;
    if (figures == nullptr || event.table != table) figures = &counts[table = event.table];
    std::size_t bytes = 0;
    for (const Value& value : event.keyed_row()) bytes += value.text().size();
    ++figures->rows[static_cast<std::size_t>(event.op)];
    figures->bytes[static_cast<std::size_t>(event.op)] += bytes;
  }
  marks_.push_back(mark);
  monitor_.with_status([&](Status& status) {
    for (const auto& [shape, more] : counts) {
      TableFigures& total = status.tables[shape->name];
      std::ranges::transform(total.rows, more.rows, total.rows.begin(), std::plus{});
      std::ranges::transform(total.bytes, more.bytes, total.bytes.begin(), std::plus{});
    }
  });
}

void FlowMeter::mark(BatchId id, Lsn position) {
  position = std::max(position, marks_.back().position);
  if (marks_.back().batch != id) marks_.push_back({id});
  marks_.back().position = position;
}

void FlowMeter::note_stream(Lsn received, Lsn confirmed) {
  received_ = received;
  confirmed_ = confirmed;
}

std::deque<FlowMeter::Mark>::const_iterator FlowMeter::first_after(BatchId batch) const {
  return std::ranges::upper_bound(marks_, batch, {}, &Mark::batch);
}

void FlowMeter::publish(const Ledger& ledger, std::span<const std::unique_ptr<SinkWorker>> workers,
                        bool failing) {
  const bool moved = monitor_.with_status([&](Status& status) {
    status.last_turn = Clock::now();
    if (!failing) status.failing_since.reset();
    if (received_ != Lsn{}) {
      status.received = received_;
      status.confirmed = confirmed_;
    }
    bool any = false;
    for (std::size_t i = 0; i < seen_.size(); ++i)
      any = publish_sink(i, ledger, *workers[i], status) || any;

    const Seen slowest = std::ranges::min(
        seen_, {}, [](const Seen& seen) { return std::min(seen.accepted, seen.durable); });
    while (marks_.size() > 1 && marks_[1].batch <= std::min(slowest.accepted, slowest.durable))
      marks_.pop_front();
    const std::optional<Timestamp> oldest =
        marks_.size() > 1 ? marks_[1].oldest_commit : std::nullopt;
    status.oldest_undelivered =
        oldest ? std::optional{on_our_clock(*oldest, status)} : std::nullopt;
    return any;
  });
  if (moved) monitor_.announce();
}

bool FlowMeter::publish_sink(std::size_t index, const Ledger& ledger, SinkWorker& worker,
                             Status& status) {
  SinkFigures& sink = status.sinks[index];
  const Seen now{ledger.accepted_through(index), ledger.durable_through(index), worker.steps()};
  const Seen before = std::exchange(seen_[index], now);
  for (auto mark = first_after(before.durable); mark != marks_.end() && mark->batch <= now.durable;
       ++mark) {
    const std::optional<Timestamp> committed = mark->oldest_commit;
    if (!committed) continue;
    const std::chrono::duration<double> took = wall_clock_now() - on_our_clock(*committed, status);
    sink.latency.add(std::max(took.count(), 0.0), mark->commits);
  }

  // Inside a transaction, taking more of it is all the movement that some sinks can show.
  const bool took_part =
      now.accepted > before.accepted && position_of(now.accepted) == position_of(before.accepted);
  const bool has_work = now.durable < ledger.last_tracked();
  if (now.durable > before.durable || now.steps > before.steps || took_part ||
      (!has_work && !status.failing_since)) {
    sink.waiting_since.reset();
    sink.trouble.clear();
  }
  if (has_work && !sink.waiting_since) sink.waiting_since = status.last_turn;
  if (auto [retries, why] = worker.take_retries(); retries > 0) {
    sink.retries += retries;
    sink.trouble = std::move(why);
  }

  const Lsn durable = position_of(now.durable);
  if (durable == Lsn{}) return now.durable > before.durable;
  const bool shows_late = worker.lane().sink->capabilities().shows_late;
  if (std::exchange(sink.wanted_visible, false) && shows_late) worker.show(durable);
  const Lsn visible = shows_late ? worker.shown() : durable;
  const bool moved =
      sink.durable != durable || sink.visible != visible || now.durable > before.durable;
  sink.accepted = std::max(position_of(now.accepted), durable);
  sink.durable = durable;
  sink.visible = visible;
  return moved;
}

}  // namespace tidemark
