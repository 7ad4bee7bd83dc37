#include "copy/snapshot_copy.h"

#include <utility>

#include "os/log.h"
#include "transform/sink_view.h"

namespace tidemark {

SnapshotCopy::SnapshotCopy(const CopyContext& context, const std::map<TableId, CopyJob>& jobs,
                           const SinkStatus& status, SnapshotRequest request, RetryPolicy& retry)
    : context_{context},
      can_{context.sink.sink->capabilities()},
      retry_{retry},
      unread_tables_{jobs.size()} {
  for (const auto& [id, job] : jobs) {
    tables_[id].job = job;
    tables_[id].holds_none_of_ours =
        status.tables.contains(id) && status.tables.at(id).holds_none_of_ours;
    request.tables[id] = job.cursor;
    if (!gets_by_key(context.config, context.sink, context.survey.tables[id]) ||
        (status.tables.contains(id) && status.tables.at(id).needs_order))
      request.exact_tables.insert(id);
  }
  request.wakeup = &context.wakeup;
  request.stop = context.stop;
  snapshot_ = context.survey.snapshot(std::move(request));
}

Lsn SnapshotCopy::stream_limit() {
  const Snapshot::Status status = snapshot_->status();
  return status.point.value_or(status.floor);
}

// From its first row on the sink may hold some, so a load that starts over must empty it. A first
// load by key need not: it can read every page again, from this point.
void SnapshotCopy::begin(Instant now) {
  const Snapshot::Status status = snapshot_->status();
  point_ = status.point.value_or(Lsn{});
  began_ = context_.runner.wall_clock();
  progress_.emplace(tables_.size(), status.total_bytes, now);
  for (auto& [id, table] : tables_) {
    const SurveyedTable& source = context_.survey.tables[id];
    if (table.job.point != Lsn{}) log::info("resuming the load of {}", source.shape->name.text());
    const bool by_key = gets_by_key(context_.config, context_.sink, source);
    const auto enter = [&, &mine = table.job, is_empty = table.holds_none_of_ours](
                           CopyRecord& record, CopyJob& job) {
      mine = job;
      if (job.point == Lsn{}) {
        record = {.identity = record.identity,
                  .state = mine,
                  .skip_below = record.skip_below,
                  .new_drift = record.new_drift,
                  .rebuild = record.rebuild,
                  .announced_shape = record.announced_shape};
        if ((mine.removal == Removal::None || is_empty) && by_key) record.job()->point = point_;
      }
      record.job()->removal = Removal::Truncate;
    };
    if (!context_.outlet.edit(id, table.job.id, enter))
      throw RetryError{"the load is no longer due"};
  }
  context_.outlet.save();
}

bool SnapshotCopy::send_next(Instant now) {
  if (!has_begun()) begin(now);
  std::optional<Piece> piece = snapshot_->take();
  if (!piece) return false;
  if (piece->kind != Piece::Kind::Abandoned) start_table(piece->table);
  bytes_ += piece->bytes;
  if (piece->kind == Piece::Kind::Rows) {
    take_rows(std::move(*piece));
  } else if (piece->kind != Piece::Kind::Checkpoint) {
    take_end(std::move(*piece));
  } else {
    retry_.load_reached(++chunks_);
    set_checkpoint(std::move(*piece));
  }
  if (progress_) progress_->update(bytes_, rows_, now);
  return true;
}

void SnapshotCopy::start_table(TableId id) {
  Copying& table = tables_.at(id);
  const Table& shape = *context_.survey.tables[id].shape;
  // A sink that takes no rows keeps what the stream has given it.
  if (std::exchange(table.has_started, true) || table.job.removal == Removal::None ||
      table.job.point != Lsn{} || !operations_of(context_.sink.shape, shape).has(Op::Read))
    return;
  auto batch = std::make_unique<Batch>();
  batch->enter({.source = EventSource::Snapshot});
  batch->add({.op = Op::Truncate, .table = &shape});
  send(id, std::move(batch));
}

void SnapshotCopy::take_rows(Piece piece) {
  rows_ += piece.rows->rows();
  if (!can_.reads_load_ends) {
    send(piece.table, std::move(piece.rows));
    return;
  }
  if (const auto ended = std::exchange(ended_last_, std::nullopt))
    release(*ended, LoadEnd::OfTable);
  release(piece.table, LoadEnd::No);
  tables_.at(piece.table).held = std::move(piece.rows);
}

void SnapshotCopy::take_end(Piece piece) {
  const TableId id = piece.table;
  if (piece.kind == Piece::Kind::Abandoned) {
    reason_to_retry_ = piece.cursor;
    tables_.erase(id);
  } else {
    const bool has_held_rows = tables_.at(id).held != nullptr;
    set_checkpoint(std::move(piece));
    if (const auto ended = has_held_rows ? std::exchange(ended_last_, id) : std::nullopt)
      release(*ended, LoadEnd::OfTable);
  }
  if (--unread_tables_ == 0 && ended_last_)
    release(*ended_last_, reason_to_retry_ ? LoadEnd::OfTable : LoadEnd::OfLoad);
}

void SnapshotCopy::release(TableId id, LoadEnd end) {
  Copying& table = tables_.at(id);
  if (!table.held) return;
  table.held->set_load_end(end);
  send(id, std::move(table.held));
  if (auto checkpoint = std::exchange(table.held_checkpoint, std::nullopt))
    set_checkpoint(std::move(*checkpoint));
}

void SnapshotCopy::send(TableId id, std::unique_ptr<Batch> batch) {
  const Lsn first_point = tables_.at(id).job.point;
  batch->place_at(first_point == Lsn{} ? point_ : first_point, began_);
  last_batch_ = context_.outlet.send(std::move(batch));
}

void SnapshotCopy::set_checkpoint(Piece piece) {
  Copying& table = tables_.at(piece.table);
  if (table.held) {
    table.held_checkpoint = std::move(piece);
    return;
  }
  const Position mark{point_, ++marks_};
  if (can_.records_loads) {
    auto batch = std::make_unique<Batch>();
    batch->enter({.source = EventSource::Snapshot});
    batch->add_load_mark(*context_.survey.tables[piece.table].shape, mark);
    send(piece.table, std::move(batch));
  }
  checkpoints_.push_back(
      {piece.table, last_batch_, mark, std::move(piece.cursor), piece.kind == Piece::Kind::End});
}

Instant SnapshotCopy::record_durable(Instant now) {
  const BatchId durable = context_.outlet.durable_through();
  for (; !checkpoints_.empty() && checkpoints_.front().batch <= durable; checkpoints_.pop_front()) {
    if (tables_.contains(checkpoints_.front().table)) record(checkpoints_.front());
  }
  if (is_unsaved_ && (tables_.empty() || saving_.is_due(now))) {
    context_.outlet.save();
    is_unsaved_ = false;
    saving_.ran(now, context_.runner.now());
  }
  if (is_done() && reason_to_retry_) throw RetryError{*reason_to_retry_};
  if (is_done() && progress_) progress_->finish(rows_, now);
  return is_unsaved_ ? saving_.due() : Instant::max();
}

void SnapshotCopy::record(const Checkpoint& checkpoint) {
  const CopyJob& begun = tables_.at(checkpoint.table).job;
  const bool is_resumed = begun.point != Lsn{};
  const Lsn first_point = is_resumed ? begun.point : point_;
  context_.outlet.edit(checkpoint.table, begun.id, [&](CopyRecord& record, CopyJob& job) {
    job.point = first_point;
    job.cursor = checkpoint.cursor;
    record.mark = checkpoint.mark;
    record.skip_below = std::max(record.skip_below, first_point);
    if (!checkpoint.is_last) return;
    record.state = CopyRecord::Following{};
    record.copied_at = first_point;
    record.drift.clear();
    record.drift_left_rows = false;
    if (is_resumed) record.fill_below = point_;
  });
  is_unsaved_ = true;
  // What a load that starts over has read may have to be read again.
  if (checkpoint.is_last || is_resumed) retry_.table_loaded();
  if (checkpoint.is_last) tables_.erase(checkpoint.table);
}

JobFigures SnapshotCopy::figures() const {
  return {.activity = has_begun() ? "loading" : "waiting for a snapshot",
          .rows = rows_,
          .fraction = progress_ ? progress_->fraction(bytes_) : 0};
}

}  // namespace tidemark
