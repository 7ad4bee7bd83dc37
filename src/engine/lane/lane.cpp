#include "engine/lane/lane.h"

#include "engine/lane/outbox_cleaner.h"
#include "engine/lane/stage_change.h"
#include "engine/plan/lane_plan.h"
#include "os/log.h"
#include "state/side_items.h"
#include "transform/sink_view.h"
#include "transform/unheld_tables.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

// For a sink to finish its transaction, when its lane is paused or given other settings.
constexpr Duration kTimeToClose = 2s;

// Whether the record asks for a new plan, though the tables look as they did.
bool has_news_for_plan(const State& state, const Stage& stage, const SinkConfig& sink) {
  return std::ranges::any_of(stage.survey->tables, [&](const SurveyedTable& table) {
    const CopyRecord* const copy = state.find_copy(sink.name, table.shape->name);
    return gets_table(sink, table) && (copy == nullptr || copy->new_drift || copy->is_left_out() ||
                                       copy->identity.listing != table.listing);
  });
}

}  // namespace

Lane::Lane(Parts& parts, std::string name)
    : parts_{parts}, name_{std::move(name)}, retry_{{}, 0}, is_paused_{record().is_paused} {
  parts_.board.subscribe(*wakeup_);
  task_ = parts_.runner.start([this](Instant now) { return step(now); }, *wakeup_);
}

Lane::~Lane() {
  give_up("the pipeline has ended");
  task_.reset();
  close();
  parts_.board.unsubscribe(*wakeup_);
}

Lane::Outcome Lane::outcome() const {
  const std::scoped_lock lock{mutex_};
  Outcome outcome = outcome_;
  outcome.opening_since = opening_since_;
  return outcome;
}

void Lane::order(const std::function<void(Orders&)>& change) {
  const std::scoped_lock lock{mutex_};
  change(orders_);
  if (outcome_.kind == Outcome::Kind::Done) outcome_ = {};
  wakeup_->notify();
}

void Lane::look_at_record() {
  const bool is_paused = record().is_paused;
  order([&](Orders& orders) {
    orders.looks_at_record = true;
    must_close_ = must_close_ || (is_paused && attempt_stage_);
  });
}

void Lane::try_again() {
  order([this](Orders& orders) {
    orders.tries_again = orders.looks_at_record = true;
    if (outcome_.kind == Outcome::Kind::Parked) outcome_ = {};
  });
}

void Lane::while_closed(std::function<void()> change) {
  order([&](Orders& orders) {
    orders.changes.push_back(std::move(change));
    must_close_ = attempt_stage_ != nullptr;
  });
}

// Only an open lane has anything to finish.
void Lane::stop() {
  std::stop_source cancel{std::nostopstate};
  order([&](Orders& orders) {
    orders.stops = true;
    if (!is_delivering_) cancel = cancel_;
  });
  cancel.request_stop();
}

void Lane::give_up(const std::string& reason) {
  std::stop_source cancel;
  order([&](Orders& orders) {
    orders.gives_up = reason;
    cancel = cancel_;
  });
  cancel.request_stop();
}

void Lane::give_up_if_blocked(const std::string& reason) {
  std::unique_lock lock{mutex_};
  const bool is_blocked = attempt_stage_ && !orders_.gives_up &&
                          parts_.runner.now() - attempt_began_ > std::chrono::milliseconds{500};
  lock.unlock();
  if (is_blocked) give_up(reason);
}

void Lane::note_opening(std::optional<Instant> since) {
  const std::scoped_lock lock{mutex_};
  opening_since_ = since;
}

void Lane::enforce_orders(Instant now) {
  const std::shared_ptr<const Stage> latest = parts_.board.stage();
  std::unique_lock lock{mutex_};
  if (!attempt_stage_) return;
  const bool has_other_stream = !attempt_stage_->trial && latest->ledger != attempt_stage_->ledger;
  must_close_ =
      must_close_ || has_other_stream || has_other_settings(*attempt_stage_, *latest, name_);
  if (!must_close_) return;
  must_close_since_ = earlier(must_close_since_, now);
  if (now - must_close_since_.value_or(now) < kTimeToClose) return;
  const std::stop_source cancel = cancel_;
  lock.unlock();
  cancel.request_stop();
}

LaneRecord Lane::record() const {
  return parts_.state.read([this](const State& state) {
    const auto found = state.sinks.find(name_);
    return found == state.sinks.end() ? LaneRecord{} : found->second.lane;
  });
}

Runner::Turn Lane::step(Instant now) {
  if (const auto kind = outcome().kind;
      kind == Outcome::Kind::Ended || kind == Outcome::Kind::GaveUp)
    return {now + 1h};
  try {
    return {work(now)};
  } catch (const StopError&) {
    // A newer survey's changes may not fit what the sink was opened for.
    const bool is_outdated =
        opened_ && !is_stopping_ && has_other_tables(*opened_->stage, *parts_.board.stage(), name_);
    close();
    if (!is_outdated) handle_failure();
  } catch (...) {
    close();
    handle_failure();
  }
  return {now};
}

Instant Lane::work(Instant now) {
  follow_stage();
  take_orders();
  if (!opened_) parts_.board.take_start(name_);
  if (open_) return run_open(now);
  if (rests()) return now + 1h;
  if (now < retry_at_) return retry_at_;
  if (!opened_) {
    open();
    return now;
  }
  if (!stage_->trial) {
    start();
    note_opening(std::nullopt);
    return open_ || !opened_ ? now : now + 100ms;
  }
  if (std::exchange(tried_, stage_) != stage_) try_plan();
  return now + 1h;
}

void Lane::take_orders() {
  std::unique_lock lock{mutex_};
  Orders orders = std::exchange(orders_, {.gives_up = orders_.gives_up});
  lock.unlock();
  if (orders.gives_up) throw GaveUp{*orders.gives_up};
  if (orders.tries_again) {
    is_parked_ = false;
    retry_at_ = {};
    retry_.progress();
  }
  if (orders.looks_at_record) is_paused_ = record().is_paused;
  std::ranges::move(orders.changes, std::back_inserter(changes_));
  is_stopping_ = is_stopping_ || orders.stops;
  if (!open_) return;
  if (orders.looks_at_record) open_->look_for_jobs();
  if (orders.stops) open_->wind_down_near_end();
  if (is_paused_ || !changes_.empty()) open_->wind_down({});
}

// A sink stays open through a new stage if nothing that it gets has changed.
void Lane::follow_stage() {
  const std::shared_ptr<const Stage> before = std::exchange(stage_, parts_.board.stage());
  if (before == stage_) return;
  const bool has_new_settings = !before || has_other_settings(*before, *stage_, name_);
  if (has_new_settings) retry_ = {parts_.retry_limits(*stage_->config), parts_.runner.random()};
  if (has_new_settings || before->config != stage_->config ||
      has_other_tables(*before, *stage_, name_)) {
    is_parked_ = false;
    retry_at_ = {};
  }
  if (!opened_) return;
  const Stage& opened = *opened_->stage;
  const bool differs =
      has_other_settings(opened, *stage_, name_) || has_other_tables(opened, *stage_, name_);
  if (!open_) {
    // The sink knows the tables by their ids.
    const auto name_of = [](const SurveyedTable& table) { return table.shape->name; };
    if (differs ||
        !std::ranges::equal(opened.survey->tables, stage_->survey->tables, {}, name_of, name_of))
      close();
    return;
  }
  if (is_on_former_journal_ && !differs) return;
  if (stage_->ledger != attempt_stage_->ledger) {
    close();
  } else if (has_other_settings(opened, *stage_, name_)) {
    open_->wind_down({});
  } else if (differs || parts_.state.read([&](const State& state) {
               return has_news_for_plan(state, *stage_, opened_->sink);
             })) {
    open_->wind_down(stage_->begins_at);
  } else if (opened.survey != stage_->survey) {
    open_->note_stale();
  }
}

Instant Lane::run_open(Instant now) {
  const auto standing = attempt_stage_->ledger->find(name_);
  const bool was_let_go = !standing || !standing->durable;
  // The state is published before the step, since the sink's first write may block.
  set_state(open_->is_loading() ? LaneState::Loading : LaneState::Following);
  const Instant again = was_let_go || open_->has_ended() ? now : open_->step(now);
  if (open_->take_progress()) note_progress();
  const bool is_done = open_->is_done();
  if (is_done && is_on_former_journal_) leave_former_journal();
  if (!open_ || was_let_go || open_->has_ended()) {
    close();
    return now;
  }
  const bool is_loading = open_->is_loading();
  set_state(is_loading ? LaneState::Loading : LaneState::Following);
  set_outcome(is_done ? Outcome::Kind::Done : Outcome::Kind::Running);
  const std::scoped_lock lock{mutex_};
  is_delivering_ = !is_loading;
  return again;
}

void Lane::close() {
  open_.reset();
  opened_.reset();
  parts_.board.take_start(name_);
  tried_.reset();
  is_on_former_journal_ = false;
  const std::scoped_lock lock{mutex_};
  attempt_stage_.reset();
  must_close_ = is_delivering_ = false;
  must_close_since_.reset();
  opening_since_.reset();
  if (outcome_.kind == Outcome::Kind::Done) outcome_ = {};
}

bool Lane::rests() {
  if (!changes_.empty()) close();
  for (const auto& change : std::exchange(changes_, {})) change();
  const bool has_ended = is_stopping_ || (stage_ && stage_->find_lane(name_) == nullptr);
  if (stage_ && !has_ended && !is_paused_ && !is_parked_) {
    if (outcome().kind != Outcome::Kind::Running) set_outcome(Outcome::Kind::Running);
    return false;
  }
  close();
  if (stage_) parts_.board.report_trial(name_, false);
  if (has_ended) {
    set_outcome(Outcome::Kind::Ended);
  } else if (is_paused_) {
    set_state(LaneState::Paused);
    set_outcome(Outcome::Kind::Paused);
  } else if (const Outcome last = outcome(); last.kind == Outcome::Kind::Parked) {
    set_outcome(last.kind, last.error);
  }
  return true;
}

void Lane::open() {
  std::stop_token stop;
  {
    const std::scoped_lock lock{mutex_};
    cancel_ = {};
    if (orders_.stops || orders_.gives_up) return;
    stop = cancel_.get_token();
    opening_since_ = attempt_began_ = parts_.runner.now();
    attempt_stage_ = stage_;
  }
  if (state_ != LaneState::Retrying) set_state(LaneState::Opening);
  const SinkConfig& sink = *stage_->find_lane(name_);
  const auto context_in = [&](const State& state) {
    return context_for(*stage_->config, *stage_->survey, sink, state, stop);
  };
  SinkContext context = stage_->trial ? context_in(*stage_->trial) : parts_.state.read(context_in);
  context.notes = sink_notes(parts_.items, sink);
  context.routes = route_notes(parts_.items, sink);
  // The survey that the sink is opened under may be outdated by tables that it does not get.
  context.definitions = [this, opened = stage_, stop](Definitions::Scope scope) {
    const std::shared_ptr<const Stage> latest = parts_.board.stage();
    if (has_other_tables(*opened, *latest, name_)) throw Cancelled{};
    return latest->survey->definitions(scope, stop);
  };

  if (auto* const cleaner = dynamic_cast<OutboxCleaner*>(sink.sink.get()))
    cleaner->attach(stage_->survey, parts_.board);
  // Opening may fence another writer.
  parts_.items.require_lease();
  opened_ = std::make_unique<OpenedSink>(stage_, sink);
  opened_->renamed_away = context.renamed_away;
  opened_->status = sink.sink->open(context);
  opened_->unheld = unheld_problems(sink, *stage_->survey, opened_->status);
  opened_->sink = without_tables(sink, opened_->unheld);
  note_opening(std::nullopt);
}

void Lane::require_readable(const SinkRecord& record) const {
  std::vector<Problem> problems;
  for (const SurveyedTable& table : stage_->survey->tables) {
    const auto copy = record.tables.find(table.shape->name);
    if (copy != record.tables.end() && copy->second.job() != nullptr &&
        copy->second.job()->required)
      problems.insert(problems.end(), table.read_obstacles.begin(), table.read_obstacles.end());
  }
  refuse(problems);
}

void Lane::try_plan() {
  SinkRecord record = stage_->trial->sinks.at(name_);
  plan_lane(
      lane_facts(*stage_->config, *stage_->survey, opened_->sink, opened_->status, *stage_->trial),
      record);
  require_readable(record);
  parts_.board.report_trial(name_, true);
}

std::optional<LaneRecord> Lane::plan() {
  LaneFacts facts = parts_.state.read([&](const State& state) {
    return lane_facts(*stage_->config, *stage_->survey, opened_->sink, opened_->status, state);
  });
  facts.fresh_id = parts_.runner.random_id();
  Ledger& ledger = *stage_->ledger;
  PlanNews news;
  LaneRecord planned;
  const bool is_current =
      parts_.state.edit_sink(name_, stage_->generation, [&](SinkRecord& record) {
        const LaneStanding standing = ledger.find(name_).value_or(LaneStanding{});
        record.lane.position = standing.stored_position;
        if (!standing.durable) record.lane.cursor.reset();
        if (standing.durable && !record.lane.cursor)
          record.lane.cursor = standing.durable->boundary;
        // A redrive that was cut short has left this behind.
        if (std::ranges::none_of(record.tables,
                                 [](const auto& copy) { return copy.second.job() != nullptr; }))
          record.lane.skipped_rows.erase(kEveryRowRead);
        news = plan_lane(facts, record);
        for (const TableProblem& problem : record_unheld(opened_->unheld, record))
          news.warnings.push_back(problem.cause + ". Fix: " + problem.fix);
        require_readable(record);
        planned = record.lane;
        ledger.update(name_, [&](LaneStanding& lane) {
          lane.stored_position = planned.position;
          if (lane.role == LaneStanding::Role::Mirror || lane.role == LaneStanding::Role::Log)
            lane.role =
                planned.can_be_rebuilt ? LaneStanding::Role::Mirror : LaneStanding::Role::Log;
        });
      });
  if (!is_current) return std::nullopt;
  for (const auto& [job, why] : news.failed_jobs)
    parts_.monitor.note_job({.id = job, .sink = name_, .state = JobState::Failed, .detail = why});
  parts_.state.save();
  if (name_ == OutboxCleaner::kName) news = {};
  for (const std::string& warning : news.warnings) log::warning("{}", warning);
  parts_.monitor.note_drift(news.drifted);
  // Only now that the jobs which stand in for what it missed are saved.
  if (!planned.cursor) ledger.take_back(name_, stage_->journal->end().value_or(Cursor{}).boundary);
  return planned;
}

void Lane::start() {
  {
    const std::scoped_lock lock{mutex_};
    attempt_stage_ = stage_;
    opening_since_ = parts_.runner.now();
  }
  if (const LaneRecord before = record(); before.former_cursor) {
    start_on_former_journal(before);
    return;
  }
  const std::optional<LaneRecord> planned = plan();
  const auto standing = planned ? stage_->ledger->find(name_) : std::nullopt;
  if (!planned || !standing || !standing->durable) return;
  const SinkConfig& sink = opened_->sink;
  Cursor from = *standing->durable;
  const std::optional<Position> held =
      held_position(sink.sink->capabilities(), opened_->status, *planned);
  from.after = std::max(from.after, held.value_or(Position{}));
  start_sink(stage_, *planned, from);
  has_started_ = true;
  for (const SinkTable& former : opened_->renamed_away) {
    parts_.state.edit_copy({name_, former.shape->name}, stage_->epoch,
                           [](CopyRecord& copy) { copy.was_renamed = false; });
  }
  if (planned->stream_break != LaneRecord::Break::Replay) return;
  parts_.state.edit_lane(name_, [](LaneRecord& lane) {
    if (lane.stream_break == LaneRecord::Break::Replay) lane.stream_break = LaneRecord::Break::None;
  });
  parts_.state.save();
}

// The former journal's stream is over, so this attempt has a ledger of its own, and no jobs.
void Lane::start_on_former_journal(const LaneRecord& record) {
  const SinkConfig& sink = opened_->sink;
  const auto end = stage_->former_journal ? stage_->former_journal->end() : std::nullopt;
  if (!end || record.incarnation != opened_->status.incarnation) {
    leave_former_journal();
    return;
  }
  const auto former = std::make_shared<Stage>(*stage_);
  former->epoch = {};
  former->journal = stage_->former_journal;
  former->ledger = std::make_shared<Ledger>(Lsn::never(), *wakeup_);
  former->ledger->enrol(name_, LaneStanding::Role::Log, record.former_cursor, std::nullopt);
  former->until = end->boundary;
  Cursor from = Cursor::at(record.former_cursor.value_or(Lsn{}));
  from.after = std::max(
      from.after,
      held_position(sink.sink->capabilities(), opened_->status, record).value_or(Position{}));
  // The sink may hold a part of a transaction whose end the journal lacks.
  if (from.after >= Cursor::at(end->boundary).after) {
    leave_former_journal();
    return;
  }
  log::info("sink {}: delivering what the journal has from before the gap", name_);
  is_on_former_journal_ = true;
  parts_.board.take_start(name_);
  start_sink(former, record, from);
}

void Lane::start_sink(std::shared_ptr<const Stage> stage, const LaneRecord& record, Cursor from) {
  open_ = std::make_unique<OpenLane>(OpenLane::Setup{
      parts_, std::move(stage), opened_->sink, opened_->status, record, from, snapshot_patience_,
      retry_, wakeup_, cancel_.get_token(), [this] { note_opening(parts_.runner.now()); }});
}

void Lane::leave_former_journal() {
  parts_.state.edit_lane(name_, [](LaneRecord& lane) { lane.former_cursor.reset(); });
  parts_.state.save();
  close();
}

void Lane::set_state(LaneState state) {
  if (std::exchange(state_, state) == state) return;
  parts_.monitor.with_sink(name_, [&](SinkFigures& sink) {
    sink.state = state;
    sink.state_since = parts_.runner.now();
    sink.has_started = has_started_;
  });
}

void Lane::set_outcome(Outcome::Kind kind, std::exception_ptr error) {
  const std::scoped_lock lock{mutex_};
  if (outcome_.kind == kind && outcome_.error == error && outcome_.stage == stage_) return;
  // An order that the lane has not seen may give it more to do.
  if (kind == Outcome::Kind::Done && orders_.looks_at_record) return;
  outcome_ = {kind, stage_, std::move(error)};
  parts_.engine.notify();
}

}  // namespace tidemark
