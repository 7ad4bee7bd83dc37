// What a lane does when its attempt fails.

#include "core/text.h"
#include "engine/lane/lane.h"
#include "engine/lane/outbox_cleaner.h"
#include "engine/plan/lane_plan.h"
#include "os/file.h"
#include "os/log.h"
#include "sinks/output_closed.h"
#include "transform/sink_view.h"

namespace tidemark {
namespace {

// How long `run --until` retries a refusal that may be transient, as during a failover.
constexpr Duration kPatienceWithRefusal = std::chrono::seconds{10};
constexpr Duration kMostSnapshotPatience = std::chrono::minutes{10};

// The exception being handled, of the same kind but with the sink's name added.
std::exception_ptr blamed_on(const std::string& sink) {
  try {
    blaming_sink(sink, [] { throw; });
  } catch (...) {
    return std::current_exception();
  }
  return nullptr;
}

}  // namespace

void Lane::handle_failure() try {
  if (stage_) parts_.board.report_trial(name_, false);
  try {
    throw;
  } catch (const Cancelled&) {
    log::debug("sink {} was cut short", name_);
  } catch (const BacklogLost& loss) {
    lose_backlog(loss);
  } catch (const UnusableChange& change) {
    mend(change);
  } catch (const GapError& gap) {
    parts_.board.report_gap(fmt::format("sink {}: {}", name_, gap.explanation()));
    back_off(RetryError{std::string{gap.cause()}});
  } catch (const DirectoryInUse& error) {
    // The instance that we took over from may not have noticed yet.
    if (!stage_->config->state_table) throw;
    back_off(RetryError{std::string{error.cause()}});
  } catch (const RetryError& error) {
    back_off(error);
  }
} catch (const StopError& error) {
  park(error, blamed_on(name_));
} catch (const RetryError& error) {
  retry_at_ = parts_.runner.now() + retry_.failed(parts_.runner.now());
  log::warning("sink {}: {}", name_, error.what());
} catch (...) {
  set_outcome(Outcome::Kind::GaveUp, std::current_exception());
}

// The lane goes on from what the journal or the source still has, with its tables read again.
void Lane::lose_backlog(const BacklogLost& loss) {
  const LaneRecord lane = record();
  if (lane.former_cursor) {
    leave_former_journal();
    return;
  }
  if (!lane.can_be_rebuilt && stage_->config->source.on_gap == OnGap::Stop &&
      name_ != OutboxCleaner::kName) {
    throw loss.as_stop();
  }
  log::warning("sink {}: gap in the change stream: {}; loading again", name_, loss.what());
  if (!lane.can_be_rebuilt) {
    parts_.state.edit_lane(name_,
                           [](LaneRecord& mine) { mine.stream_break = LaneRecord::Break::Gap; });
    parts_.state.save();
    const Cursor floor = Cursor::at(stage_->ledger->floor());
    const auto run = std::as_const(*stage_->journal).segments().run();
    const bool run_helps = run && run->through.after >= floor.after;
    const Cursor first = run_helps ? std::min(Cursor::at(run->from.next_break()), floor) : floor;
    stage_->ledger->update(name_, [&](LaneStanding& standing) {
      standing.accepted = standing.durable < first ? first : floor;
      standing.durable = standing.accepted;
      standing.owes_reload = true;
    });
    return;
  }
  stage_->ledger->update(name_, [](LaneStanding& standing) { standing.durable.reset(); });
}

// The job's rows stand in for all of the table's changes that capture has seen.
void Lane::mend(const UnusableChange& change) {
  const SinkConfig* const sink = stage_->find_lane(name_);
  const auto table =
      std::ranges::find(stage_->survey->tables, change.table(),
                        [](const SurveyedTable& other) { return other.shape->name; });
  if (sink == nullptr || table == stage_->survey->tables.end() || !stage_->journal) return;
  const bool is_mirror = sink->sink->capabilities().mirrors_tables;
  if ((!is_mirror && stage_->config->source.on_gap == OnGap::Stop) ||
      !operations_of(sink->shape, *table->shape).has(Op::Read))
    throw StopError{change.cause(), change.fix()};
  const std::string name = change.table().text();
  log::warning("sink {}: {}; {}", name_, change.explanation(),
               table->gone_at ? fmt::format("{} is gone, so the rest of its changes are lost", name)
                              : fmt::format("reading {} again", name));
  const Lsn seen =
      std::max(stage_->journal->end().value_or(Cursor{}).next_break(), stage_->survey->end);
  const CopyJob job = job_after_unusable_change(gets_by_key(*stage_->config, *sink, *table),
                                                parts_.runner.random_id());
  parts_.state.edit_copy({name_, change.table()}, stage_->epoch, [&](CopyRecord& record) {
    if (!table->gone_at) record.state = job;
    record.skip_below = std::max(record.skip_below, seen);
  });
  parts_.state.save();
  retry_at_ = parts_.runner.now() + retry_.failed(parts_.runner.now());
}

void Lane::back_off(const RetryError& error) {
  const Instant now = parts_.runner.now();
  const std::string text = fmt::format("sink {}: {}", name_, error.what());
  if (is_stopping_) {
    set_outcome(Outcome::Kind::Ended,
                std::make_exception_ptr(GaveUp{"could not stop cleanly: " + text}));
    return;
  }
  std::exception_ptr mistake;
  if (const auto* const refusal = dynamic_cast<const PassingRefusal*>(&error);
      refusal != nullptr && !has_started_) {
    const StopError& cause = refusal->as_mistake();
    first_refused_ = first_refused_.value_or(now);
    if (parts_.until &&
        (!record().epoch || now >= *first_refused_ + kPatienceWithRefusal || retry_.exhausted(now)))
      throw StopError{cause};
    mistake = std::make_exception_ptr(
        StopError{fmt::format("sink {}: {}", name_, cause.cause()), cause.fix()});
  }
  if (dynamic_cast<const SnapshotAbandoned*>(&error) != nullptr)
    snapshot_patience_ = std::min(snapshot_patience_ * 2, kMostSnapshotPatience);
  const Duration wait = retry_.failed(now);
  note_trouble(LaneState::Retrying, {error.what()});
  if (retry_.exhausted(now))
    throw GaveUp{
        fmt::format("no progress for {}: {}", duration_text(retry_.without_progress(now)), text)};
  set_outcome(Outcome::Kind::Running, mistake);
  log::warning("{}; retrying in {}", text, duration_text(wait));
  retry_at_ = now + wait;
}

void Lane::park(const StopError& error, std::exception_ptr as_thrown) {
  const auto* const row = dynamic_cast<const RowParksLane*>(&error);
  const LaneTrouble trouble{std::string{error.cause()}, std::string{error.fix()},
                            row != nullptr ? row->row_id() : ""};
  is_parked_ = true;
  if (is_stopping_) {
    set_outcome(Outcome::Kind::Ended, std::move(as_thrown));
    return;
  }
  if (dynamic_cast<const OutputClosed*>(&error) != nullptr && stage_->config->sinks.size() == 1) {
    set_outcome(Outcome::Kind::GaveUp, std::move(as_thrown));
    return;
  }
  // A lone sink's error may be about to end the run, which reports it.
  if (stage_ && (stage_->lanes.size() > 1 || (!parts_.until && parts_.has_run())))
    log::error("sink {} is parked: {}", name_,
               StopError{trouble.cause, fix_for_parked_lane(name_, trouble)}.what());
  note_trouble(LaneState::Parked, trouble);
  set_outcome(Outcome::Kind::Parked, std::move(as_thrown));
}

// The trouble is saved when it changes, so that `status` can tell of it after any stop.
void Lane::note_trouble(LaneState state, const LaneTrouble& trouble) {
  const Instant now = parts_.runner.now();
  const LaneTrouble readable{as_utf8(trouble.cause), as_utf8(trouble.fix), trouble.row_id};
  const bool is_new =
      !std::exchange(has_trouble_, true) || state != state_ || state == LaneState::Parked;
  if (stage_ && stage_->ledger) {
    stage_->ledger->update(name_, [&](LaneStanding& lane) {
      lane.has_failed = true;
      lane.waiting_since = now - retry_.without_progress(now);
    });
  }
  try {
    parts_.state.edit_lane(name_, [&](LaneRecord& lane) { lane.trouble = readable; });
    if (is_new && parts_.has_run()) parts_.state.save();
  } catch (const std::runtime_error& failure) {
    log::debug("could not record the trouble of sink {}: {}", name_, failure.what());
  }
  parts_.monitor.with_sink(name_, [&](SinkFigures& sink) {
    if (state == LaneState::Retrying) ++sink.retries;
    sink.failure = readable;
  });
  set_state(state);
}

void Lane::note_progress() {
  retry_.progress();
  if (!std::exchange(has_trouble_, false)) return;
  parts_.state.edit_lane(name_, [](LaneRecord& lane) { lane.trouble.reset(); });
  parts_.monitor.with_sink(name_, [](SinkFigures& sink) { sink.failure.reset(); });
  // On the former journal, a lane goes on while the next stream is still on trial.
  if (!stage_->ledger) return;
  stage_->ledger->update(name_, [](LaneStanding& lane) {
    lane.has_failed = false;
    if (lane.durable == lane.accepted) lane.waiting_since.reset();
  });
}

}  // namespace tidemark
