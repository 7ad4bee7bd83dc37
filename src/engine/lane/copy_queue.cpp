#include "engine/lane/copy_queue.h"

#include "engine/plan/lane_plan.h"
#include "os/log.h"
#include "state/side_items.h"
#include "transform/sink_view.h"

namespace tidemark {

using namespace std::chrono_literals;

CopyQueue::CopyQueue(Setup setup)
    : setup_{std::move(setup)},
      survey_{*setup_.stage.survey},
      is_log_{!setup_.sink.sink->capabilities().mirrors_tables},
      context_{*setup_.stage.config,
               setup_.sink,
               survey_,
               sink_notes(setup_.parts.items, setup_.sink),
               *this,
               setup_.parts.runner,
               setup_.wakeup,
               setup_.stop} {
  for (const SurveyedTable& table : survey_.tables) {
    if (gets_table(setup_.sink, table)) ids_[table.shape->name] = table.shape->id;
    if (table.gone_at && !is_outbox(table.shape->id)) skip_what_was_loaded(*table.shape);
  }
  look_for_jobs();
  needs_reopening_ = has_other_rebuilds_;
  if (loads_.empty()) setup_.start = {};
}

void CopyQueue::skip_what_was_loaded(const Table& gone) {
  setup_.parts.state.read([&](const State& state) {
    const CopyRecord* const record =
        state.epoch == setup_.stage.epoch ? state.find_copy(setup_.sink.name, gone.name) : nullptr;
    TableRoute& route = setup_.route.tables[gone.id];
    if (record != nullptr && route.operations.has(Op::Read)) route.skip_below = record->skip_below;
  });
}

void CopyQueue::look_for_jobs() {
  const std::size_t loads = loads_.size();
  setup_.parts.state.read([&](const State& state) {
    for (const auto& [name, id] : ids_) {
      const CopyRecord* const record =
          state.epoch == setup_.stage.epoch ? state.find_copy(setup_.sink.name, name) : nullptr;
      if (record == nullptr) continue;
      follow(id, *record);
      const auto started = setup_.rebuilds.find(id);
      has_other_rebuilds_ |=
          record->rebuild != (started == setup_.rebuilds.end() ? "" : started->second);
    }
  });
  needs_reopening_ = needs_reopening_ || has_other_rebuilds_ || loads_.size() > loads;
  if (!stream_copy_) return;
  const auto running = queue_.find(stream_copy_->table());
  if (running == queue_.end() || running->second.id != stream_copy_->job().id) end_stream_copy();
}

bool CopyQueue::is_outbox(TableId table) const {
  const OutboxConfig* const outbox = outbox_for(context_.config, setup_.sink);
  return outbox != nullptr && outbox->holds(*survey_.tables[table].shape);
}

void CopyQueue::follow(TableId table, const CopyRecord& record) {
  const CopyJob* const job = record.job();
  loads_.erase(table);
  queue_.erase(table);
  incomplete_.erase(table);
  if (job != nullptr) (job->is_load() ? loads_ : queue_)[table] = *job;
  if (record.is_incomplete()) incomplete_.insert(table);
  filled_below_ = std::max(filled_below_, record.fill_below);
  last_mark_ = std::max(last_mark_, record.mark.value_or(Position{}));

  TableRoute& route = setup_.route.tables[table];
  const bool starts_over = job != nullptr && job->is_load() && job->point == Lsn{};
  route.skip_below = std::max(record.skip_below, job != nullptr ? job->point : Lsn{});
  const bool is_added_later =
      starts_over && job->removal == Removal::None && record.skip_below != Lsn{};
  if (is_added_later || (starts_over && !is_log_)) route.skip_below = Lsn::never();
  // Rows stand in for earlier changes only if they are delivered, and never for events, whose rows
  // may have been deleted since.
  if (!route.operations.has(Op::Read) || is_outbox(table)) route.skip_below = {};
  // The sink may lack the row that an update leaves a value to: it has yet to be read, or was set
  // aside.
  const bool may_lack_rows =
      (job != nullptr && !starts_over) || (setup_.sink.sets_rows_aside && !is_log_);
  route.fill_below = may_lack_rows ? Lsn::never() : record.fill_below;
  route.had_other_rules = record.had_other_rules;
}

bool CopyQueue::edit(TableId table, const std::string& job_id,
                     const std::function<void(CopyRecord&, CopyJob&)>& change) {
  bool has_job = false;
  setup_.parts.state.edit_copy({setup_.sink.name, survey_.tables[table].shape->name},
                               setup_.stage.epoch, [&](CopyRecord& record) {
                                 has_job = record.job() != nullptr && record.job()->id == job_id;
                                 if (has_job) change(record, *record.job());
                                 follow(table, record);
                               });
  return has_job;
}

bool CopyQueue::read_table_again(const TableName& table) {
  if (!ids_.contains(table)) return false;
  const TableId id = ids_.at(table);
  const bool has_begun = stream_copy_ && stream_copy_->table() == id &&
                         stream_copy_->job().step != CopyJob::Step::Start;
  const auto is_about_to_start = [&](const std::map<TableId, CopyJob>& jobs) {
    const auto job = jobs.find(id);
    return job != jobs.end() && job->second.required &&
           job->second.removal >= Removal::Everywhere && job->second.step == CopyJob::Step::Start &&
           job->second.point == Lsn{};
  };
  if (is_outbox(id) || (!has_begun && (is_about_to_start(queue_) || is_about_to_start(loads_))))
    return true;
  const CopyJob job =
      job_after_unusable_change(gets_by_key(context_.config, setup_.sink, survey_.tables[id]),
                                setup_.parts.runner.random_id());
  setup_.parts.state.edit_copy({setup_.sink.name, table}, setup_.stage.epoch,
                               [&](CopyRecord& record) { record.state = job; });
  save();
  look_for_jobs();
  return true;
}

// A log that has had a table's changes before its first load must be told to forget them.
void CopyQueue::observe(const Batch& batch) {
  if (stream_copy_) stream_copy_->observe(batch);
  if (loads_.empty() || !is_log_) return;
  std::map<TableId, std::string> touched;
  for (const auto& table : batch.tables()) {
    for (const auto& [id, job] : loads_) {
      if (job.removal == Removal::None && setup_.route.tables[id].skip_below != Lsn::never() &&
          (id == table->id || survey_.tables[id].reads.contains(table->id)))
        touched[id] = job.id;
    }
  }
  for (const auto& [id, job_id] : touched)
    edit(id, job_id, [](CopyRecord&, CopyJob& job) { job.removal = Removal::Truncate; });
  if (!touched.empty()) save();
}

Lsn CopyQueue::stream_limit(const Place& place) {
  const Lsn next_break = place.is_in_transaction ? place.cursor.next_break() : Lsn{};
  if (is_winding_down_) return loads_.empty() || is_log_ ? Lsn::never() : next_break;
  if (loads_.empty())
    return place.is_in_transaction && stream_copy_ && stream_copy_->has_chunk() ? next_break
                                                                                : Lsn::never();
  if (!snapshot_) return is_log_ ? Lsn::never() : next_break;
  const bool streams_first = is_log_ || (setup_.may_stream_first && !snapshot_->point());
  return std::max(next_break, streams_first ? snapshot_->stream_limit() : Lsn{});
}

std::set<Oid> CopyQueue::loaded_before_their_changes() const {
  std::set<Oid> relations;
  for (const auto& [id, job] : loads_) {
    if (job.precedes_stream) relations.insert(survey_.tables[id].shape->relation);
  }
  return relations;
}

// Any other load stands in for its table's earlier changes and must follow them, so it cannot share
// a snapshot with one that precedes the stream.
std::map<TableId, CopyJob> CopyQueue::next_loads() const {
  std::map<TableId, CopyJob> first = loads_;
  std::erase_if(first, [](const auto& load) { return !load.second.precedes_stream; });
  return first.empty() ? loads_ : first;
}

Lsn CopyQueue::needs_capture_through() const {
  const bool must_wait =
      !snapshot_ && !setup_.start.start && std::ranges::any_of(loads_, [this](const auto& load) {
        return survey_.tables[load.first].may_hide_more;
      });
  return must_wait ? survey_.end : Lsn{};
}

// A log first has its backlog, so that the snapshot is not held open for that.
bool CopyQueue::may_take_snapshot(const Place& place) {
  if (setup_.start.start) return true;
  if (is_log_ && !place.is_held && place.cursor.after < Cursor::at(survey_.end).after) return false;
  if (needs_capture_through() == Lsn{}) return true;
  // One more turn, in which the lane sees any stage that capture posted on its way there.
  if (setup_.stage.journal->end().value_or(Cursor{}).boundary < survey_.end) return false;
  setup_.wakeup.notify();
  return std::exchange(has_seen_survey_end_, true);
}

bool CopyQueue::send_next(const Place& place, Instant now) {
  if (is_winding_down_ || !is_busy()) return false;
  if (place.is_stale && !snapshot_ && !stream_copy_) needs_reopening_ = true;
  if (needs_reopening_) return false;
  return loads_.empty() && !snapshot_ ? send_chunk(place) : send_load(place, now);
}

bool CopyQueue::send_load(const Place& place, Instant now) {
  if (!snapshot_) {
    if (!may_take_snapshot(place)) return false;
    const StageBoard::SharedStart start = std::exchange(setup_.start, {});
    const std::size_t workers =
        (context_.config.source.load_workers + start.lanes - 1) / start.lanes;
    snapshot_ = std::make_unique<SnapshotCopy>(
        context_, next_loads(), setup_.status,
        SnapshotRequest{
            .start = start.start, .workers = workers, .patience = setup_.snapshot_patience},
        setup_.retry);
  }
  const std::optional<Lsn> point = snapshot_->point();
  if (!point || place.is_in_transaction ||
      (is_log_ && !place.is_held && place.cursor.after < Cursor::at(*point).after))
    return false;
  return snapshot_->send_next(now);
}

bool CopyQueue::send_chunk(const Place& place) {
  if (!stream_copy_) {
    const auto& [table, job] = *queue_.begin();
    stream_copy_ = std::make_unique<StreamCopy>(
        context_, StreamCopy::Setup{table, job, last_mark_, setup_.parts.touch_memory});
    next_log_ = setup_.parts.runner.now() + 5s;
  }
  if (const std::exception_ptr failure = stream_copy_->failure()) {
    try {
      std::rethrow_exception(failure);
    } catch (const StopError& error) {
      give_up_or_rethrow(error);
      return true;
    }
  }
  return stream_copy_->send_chunk(place.cursor);
}

void CopyQueue::give_up_or_rethrow(const StopError& error) {
  if (stream_copy_->job().must_finish()) throw;
  const CopyJob job = stream_copy_->job();
  const TableId table = stream_copy_->table();
  log::warning("the backfill of {} has failed: {}", survey_.tables[table].shape->name.text(),
               error.what());
  setup_.parts.monitor.note_job(report_on({setup_.sink.name, survey_.tables[table].shape->name},
                                          job, JobState::Failed, std::string{error.cause()}));
  edit(table, job.id, [](CopyRecord& record, CopyJob&) {
    record.state = CopyRecord::Following{};
    record.rebuild.clear();
  });
  save();
  end_stream_copy();
  look_for_jobs();
}

BatchId CopyQueue::send(std::unique_ptr<Batch> batch) {
  setup_.parts.monitor.count(*batch);
  // The sink may keep the lane waiting from here on.
  if (snapshot_) report(setup_.parts.runner.now());
  return setup_.send(std::move(batch));
}

void CopyQueue::end_stream_copy() {
  const CopyJob job = stream_copy_->job();
  last_mark_ = std::max(last_mark_, stream_copy_->last_mark());
  const bool is_finished = stream_copy_->is_done() && job.step == CopyJob::Step::Done;
  setup_.parts.monitor.note_job(
      report_on({setup_.sink.name, survey_.tables[stream_copy_->table()].shape->name}, job,
                is_finished ? JobState::Finished : JobState::Replaced));
  stream_copy_.reset();
  if (!job.keys_file.empty()) remove_file(context_.config.state_dir / job.keys_file);
  setup_.parts.monitor.with_sink(setup_.sink.name, [](SinkFigures& sink) { sink.job.reset(); });
  setup_.wakeup.notify();
}

Instant CopyQueue::record_durable(Instant now) {
  Instant again = Instant::max();
  if (snapshot_) again = snapshot_->record_durable(now);
  if (snapshot_ && snapshot_->is_done()) {
    setup_.parts.monitor.note_job({.id = snapshot_->point().value_or(Lsn{}).text(),
                                   .kind = JobKind::Load,
                                   .sink = setup_.sink.name,
                                   .state = JobState::Finished,
                                   .rows = snapshot_->figures().rows});
    snapshot_.reset();
    if (context_.config.unsafe.inconsistent_snapshot) lose_writes_during_load();
    setup_.parts.monitor.with_sink(setup_.sink.name, [](SinkFigures& sink) { sink.job.reset(); });
    again = now;
  }
  if (stream_copy_) {
    stream_copy_->record_durable(now);
    if (is_winding_down_) stream_copy_->save();
    if (stream_copy_->is_done()) end_stream_copy();
  }
  if (now >= next_report_ && (snapshot_ || stream_copy_)) report(now);
  return snapshot_ || stream_copy_ ? std::min(again, now + 100ms) : again;
}

// As if the stream had begun only after the copy.
void CopyQueue::lose_writes_during_load() {
  const Lsn now =
      setup_.parts.make_source(setup_.stage.config, setup_.stop)->reachable(std::nullopt);
  for (const auto& [name, id] : ids_) {
    setup_.parts.state.edit_copy({setup_.sink.name, name}, setup_.stage.epoch,
                                 [now](CopyRecord& record) { record.skip_below = now; });
  }
  save();
  look_for_jobs();
}

void CopyQueue::report(Instant now) {
  next_report_ = now + 20ms;
  const JobFigures figures = snapshot_ ? snapshot_->figures() : stream_copy_->figures();
  if (figures.table && now >= next_log_) {
    log::info("backfill of {}: {}", figures.table->text(), figures.text());
    next_log_ = now + 10s;
  }
  setup_.parts.monitor.note_job_progress(setup_.sink.name, figures, now);
}

void CopyQueue::finish_rebuilds() {
  if (setup_.rebuilds.empty()) return;
  // One may have been cancelled a moment ago.
  look_for_jobs();
  if (needs_reopening_ || is_busy()) return;
  for (const auto& [table, id] : std::exchange(setup_.rebuilds, {})) {
    setup_.sink.sink->finish_rebuild(table);
    setup_.parts.state.edit_copy({setup_.sink.name, survey_.tables[table].shape->name},
                                 setup_.stage.epoch, [&finished = id](CopyRecord& record) {
                                   if (record.rebuild == finished) record.rebuild.clear();
                                 });
    save();
  }
}

void CopyQueue::still_working() {
  if (snapshot_) snapshot_->still_wanted();
}

void CopyQueue::wind_down() { is_winding_down_ = true; }

}  // namespace tidemark
