#include "copy/stream_copy.h"

#include <utility>

#include "os/log.h"

namespace tidemark {

StreamCopy::StreamCopy(const CopyContext& context, Setup setup)
    : context_{context},
      setup_{std::move(setup)},
      table_{context.survey.tables[setup_.table]},
      order_{new_order()},
      scan_{std::make_unique<ChunkScan>(context, setup_.table, setup_.job, keys_)} {
  log::info("{} backfill of {}",
            setup_.job.step == CopyJob::Step::Start ? "starting a" : "resuming the",
            table_.shape->name.text());
}

ChunkOrder StreamCopy::new_order() const {
  return {table_.root.value_or(setup_.table), setup_.touch_memory};
}

bool StreamCopy::has_chunk() {
  if (held_) return true;
  held_ = scan_->take();
  if (held_ && held_->view) order_.forget_shown(held_->view);
  return held_.has_value();
}

// Forgetting the touched keys costs the chunks that have been read and not sent, and nothing more.
void StreamCopy::read_again() {
  scan_.reset();
  if (held_ && !held_->keys.empty()) keys_.unsent.push_back(std::move(held_->keys));
  held_.reset();
  order_ = new_order();
  scan_ = std::make_unique<ChunkScan>(context_, setup_.table, setup_.job, keys_);
}

bool StreamCopy::has_passed(const Chunk& chunk, Lsn at) {
  if (!chunk.view || chunk.view->upper_bound() <= std::max(at, passed_bound_)) return true;
  const TableReader::Flushed flushed = scan_->status().flushed;
  if (flushed.time < chunk.read_at || at < flushed.offset) return false;
  passed_bound_ = chunk.view->upper_bound();
  return true;
}

bool StreamCopy::send_chunk(Cursor lane) {
  const Lsn at = lane.after.commit_lsn;
  if (lane.after.step != 0 || !has_chunk() || !held_ || !has_passed(*held_, at)) return false;
  if (held_->view && !held_->rows->empty() && order_.overflowed()) {
    read_again();
    return false;
  }
  Chunk chunk = *std::exchange(held_, std::nullopt);
  // From its first delete on the copy is incomplete, though the step is not done until it is
  // durable.
  if (chunk.progress.has_truncated && !setup_.job.has_truncated) {
    is_done_ = !context_.outlet.edit(setup_.table, setup_.job.id,
                                     [](CopyRecord&, CopyJob& job) { job.has_truncated = true; });
    if (is_done_) return false;
    context_.outlet.save();
  }
  if (chunk.view) order_.remove_overtaken(*chunk.rows, *chunk.view, table_.key);
  chunk.rows->place_at(at, context_.runner.wall_clock());
  Position& mark = setup_.last_mark;
  mark = {std::max(mark.commit_lsn, at), mark.step + 1};
  chunk.rows->add_load_mark(*table_.shape, mark);
  setup_.job = chunk.progress;
  sent_.push_back({context_.outlet.send(std::move(chunk.rows)), at, mark, std::move(chunk.progress),
                   chunk.has_spared_rows});
  return true;
}

void StreamCopy::record_durable(Instant now) {
  for (; !sent_.empty() && sent_.front().batch <= context_.outlet.durable_through();
       sent_.pop_front()) {
    record(sent_.front());
  }
  if (sent_.empty() && !held_) scan_->taken_are_durable();
  if (is_unsaved_ && (is_done_ || saving_.is_due(now))) {
    save();
    saving_.ran(now, context_.runner.now());
  }
}

void StreamCopy::save() {
  if (std::exchange(is_unsaved_, false)) context_.outlet.save();
}

void StreamCopy::record(const Sent& chunk) {
  const CopyJob& progress = chunk.progress;
  const bool is_last = progress.step == CopyJob::Step::Done;
  const bool is_wanted =
      context_.outlet.edit(setup_.table, progress.id, [&](CopyRecord& record, CopyJob& job) {
        const bool has_truncated = job.has_truncated;
        job = progress;
        job.has_truncated = job.has_truncated || has_truncated;
        record.skip_below = std::max(record.skip_below, chunk.at);
        record.fill_below = std::max(record.fill_below, chunk.at);
        record.mark = chunk.mark;
        if (!is_last) return;
        record.state = CopyRecord::Following{};
        if (!progress.is_whole()) return;
        record.copied_at = chunk.at;
        if (progress.removal == Removal::None || (record.drift_left_rows && chunk.has_spared_rows))
          return;
        record.drift.clear();
        record.drift_left_rows = false;
      });
  is_unsaved_ = true;
  is_done_ = is_done_ || is_last || !is_wanted;
  if (is_last) log::info("backfilled {} rows of {}", progress.rows, table_.shape->name.text());
}

JobFigures StreamCopy::figures() {
  const CopyJob& job = setup_.job;
  const ChunkScan::Status source = scan_->status();
  JobFigures figures{.table = table_.shape->name,
                     .job_id = job.id,
                     .activity = job.step == CopyJob::Step::Sweep
                                     ? "looking for rows that the source lacks"
                                     : "reading",
                     .rows = job.rows,
                     .estimated_rows = job.is_whole() ? source.estimated_rows : 0};
  if (source.writers_awaited > 0)
    figures.activity = fmt::format("waiting for {} open transactions", source.writers_awaited);
  if (figures.estimated_rows > 0) {
    figures.fraction =
        std::min(static_cast<double>(job.rows) / static_cast<double>(figures.estimated_rows), 1.0);
  }
  return figures;
}

}  // namespace tidemark
