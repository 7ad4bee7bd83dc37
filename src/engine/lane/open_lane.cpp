#include "engine/lane/open_lane.h"

#include <ranges>

#include "engine/lane/stage_change.h"
#include "engine/plan/lane_plan.h"
#include "os/log.h"
#include "state/side_items.h"
#include "transform/path_guard.h"
#include "transform/sink_view.h"

namespace tidemark {

using namespace std::chrono_literals;

namespace {

std::set<TableName> names_of_copies(StateKeeper& keeper, const std::string& sink) {
  return keeper.read([&](const State& state) {
    std::set<TableName> names;
    if (const auto record = state.sinks.find(sink); record != state.sinks.end()) {
      for (const auto& copy : record->second.tables) names.insert(copy.first);
    }
    return names;
  });
}

Shaper shaper_of_lane(StateKeeper& keeper, const SinkConfig& sink, const Survey& survey) {
  Shaper shaper = shaper_for(sink, survey);
  keeper.read([&](const State& state) {
    for (const SurveyedTable& table : survey.tables) {
      const CopyRecord* const copy = state.find_copy(sink.name, table.shape->name);
      if (copy == nullptr) continue;
      for (const auto& [name, at] : copy->identity.handed_over)
        shaper.note_handed_over(table.shape->id, name);
    }
  });
  return shaper;
}

std::function<void(std::span<const Event>)> guard_of_paths(const OpenLane::Setup& lane) {
  if (std::ranges::all_of(lane.sink.shape,
                          [](const ShapeRule& rule) { return rule.json_hidings.empty(); }))
    return [](std::span<const Event>) {};
  const auto save = [&state = lane.parts.state,
                     sink = lane.sink.name](const PathGuard::StepsLeft& steps) {
    state.edit_lane(sink, [&](LaneRecord& record) { record.path_steps_left = steps; });
    state.save();
  };
  return std::bind_front(&PathGuard::inspect, std::make_shared<PathGuard>(PathGuard::Setup{
                                                  lane.sink.shape, lane.stage->survey,
                                                  lane.record.path_steps_left, save, lane.stop}));
}

}  // namespace

OpenLane::OpenLane(Setup setup)
    : setup_{std::move(setup)},
      parts_{setup_.parts},
      stage_{*setup_.stage},
      can_{setup_.sink.sink->capabilities()},
      mending_{find_mending()},
      announcer_{parts_.state, stage_, setup_.sink.name},
      intake_{stage_.journal,
              Relabeller{*stage_.survey, setup_.sink, outbox_for(*stage_.config, setup_.sink),
                         stage_.epoch == Epoch{}, mending_.rests,
                         names_of_copies(parts_.state, setup_.sink.name)},
              stage_.config->batch, setup_.start, *setup_.wakeup},
      rejects_{{parts_.monitor, setup_.sink, setup_.record.skipped_rows,
                stage_.config->source.on_gap == OnGap::Reload
                    ? std::function{[this](const TableName& table) {
                        return copies_.read_table_again(table);
                      }}
                    : nullptr,
                mending_.rereads, stage_.survey->end}},
      receipts_{{parts_, setup_.sink.name, stage_.ledger, setup_.start, stage_.config->unsafe.ack,
                 stage_.config->memory_budget / 2, setup_.wakeup, setup_.retry,
                 [this] { rejects_.sync(); },
                 [this] { has_started_ ? copies_.still_working() : setup_.on_starting_work(); }}},
      sent_through_{can_.hides_replays ? read_sent_through(parts_.items, setup_.sink.name,
                                                           setup_.record.epoch.value_or(Epoch{}))
                                       : Lsn{}},
      is_replaying_{can_.hides_replays},
      feed_{feed_setup()},
      copies_{copies_setup()} {
  has_started_ = true;
  publish();
}

OpenLane::~OpenLane() {
  // First, since the sink may keep batches and send receipts.
  setup_.sink.sink->close();
  stage_.ledger->update(setup_.sink.name, [](LaneStanding& lane) {
    lane.accepted = lane.durable.value_or(lane.accepted);
    lane.is_reading = lane.wants_more = lane.hides_replay = lane.is_stranded = false;
    lane.limit.reset();
    lane.needs_capture_through = {};
    // Until it has looked again, the sink may have lost its data.
    lane.visible = {};
  });
  parts_.monitor.with_sink(setup_.sink.name, [](SinkFigures& sink) { sink.job.reset(); });
}

OpenLane::Mending OpenLane::find_mending() const {
  using Rest = Conformer::Rest;
  Mending mending;
  parts_.state.read([&](const State& state) {
    for (const SurveyedTable& table : stage_.survey->tables) {
      const TableId id = table.shape->id;
      const CopyRecord* const copy = state.find_copy(setup_.sink.name, table.shape->name);
      if (!can_.mirrors_tables || copy == nullptr || !gets_table(setup_.sink, table)) continue;
      if (!copy->rebuild.empty()) mending.rebuilds[id] = copy->rebuild;
      const CopyJob* const job = copy->job();
      const bool is_reread = job != nullptr && job->required && job->is_whole() &&
                             job->step == CopyJob::Step::Start && job->point == Lsn{} &&
                             sends_every_operation(setup_.sink.shape, *table.shape);
      if (is_reread) mending.rereads.insert(id);
      mending.rests[id] = copy->drift.empty() ? Rest::IsNull : Rest::IsLeftAsItIs;
      if (is_reread) mending.rests[id] = Rest::IsReadAgain;
    }
  });
  return mending;
}

Feed::Setup OpenLane::feed_setup() {
  const Config& config = *stage_.config;
  Route route = route_for(config, *stage_.survey, setup_.sink);
  route.held = setup_.start.after;
  return {.sink = *setup_.sink.sink,
          .survey = stage_.survey,
          .route = std::move(route),
          .shaper = shaper_of_lane(parts_.state, setup_.sink, *stage_.survey),
          .outbox = outbox_for(config, setup_.sink),
          .session = {.epoch = setup_.record.epoch.value_or(Epoch{}),
                      .receipts = &receipts_,
                      .rejects = &rejects_,
                      .require_lease = [&items = parts_.items] { items.require_lease(); },
                      .backoff = config.retry,
                      .rereads = mending_.rereads,
                      .is_being_read =
                          [this](TableId table) { return has_started_ && copies_.has_job(table); },
                      .rebuilds = mending_.rebuilds,
                      .stop = setup_.stop},
          .before_stream = std::bind_front(&OpenLane::before_stream, this),
          .crash_point = parts_.crash_point,
          .must_announce = setup_.sink.schema_events ? std::function{[this](const Table& shape) {
            return announcer_.must_announce(shape, last_sent_);
          }}
                                                     : nullptr,
          .inspect = guard_of_paths(setup_)};
}

// A sink whose readers see whole transactions, or whose constraints need every table, must not be
// streamed some tables without the others.
CopyQueue::Setup OpenLane::copies_setup() {
  const bool needs_order =
      std::ranges::any_of(setup_.status.tables | std::views::values, &TableStatus::needs_order);
  return {.parts = parts_,
          .stage = stage_,
          .sink = setup_.sink,
          .route = feed_.route(),
          .send =
              [this](std::unique_ptr<Batch> batch) {
                const bool is_load = !batch->events().front().transaction->is_refresh();
                deliver(std::move(batch), is_load);
                return last_sent_;
              },
          .last_durable = [this] { return receipts_.last_durable(); },
          .status = setup_.status,
          .rebuilds = mending_.rebuilds,
          .may_stream_first = !can_.hides_replays && !needs_order,
          .start = parts_.board.take_start(setup_.sink.name),
          .snapshot_patience = setup_.snapshot_patience,
          .retry = setup_.retry,
          .wakeup = *setup_.wakeup,
          .stop = setup_.stop};
}

CopyQueue::Place OpenLane::place() const {
  const Cursor cursor = intake_.cursor();
  // The intake learns only at its next take() that the load has ended.
  const bool is_held = intake_.is_held() && !copies_.loaded_before_their_changes().empty();
  return {cursor, has_streamed_ && cursor.is_inside_transaction(), is_stale_, is_held};
}

Instant OpenLane::step(Instant now) {
  if (copies_.needs_reopening()) wind_down({});
  bool has_worked = receipts_.has_room() && copies_.send_next(place(), now);
  wants_more_ = false;
  if (receipts_.has_room() && !copies_.is_loading()) has_worked = stream() || has_worked;
  show_if_awaited(has_worked, now);
  Instant again = std::min(feed_.advance(now).value_or(Instant::max()), now + 1s);
  again = std::min(again, copies_.record_durable(now));
  has_worked = settle() || has_worked;
  announcer_.note_durable(receipts_.last_durable());
  publish();
  return has_worked || (copies_.needs_reopening() && !winds_down_at_) ? now : again;
}

// What waits until the lane has come to the survey's own time, with every copy whole.
bool OpenLane::settle() {
  const Lsn present = std::min(stage_.survey->end, stage_.until.value_or(Lsn::never()));
  is_settled_ = stage_.epoch == Epoch{};
  if (is_settled_ || copies_.is_busy() || winds_down_at_ || is_replaying_ ||
      place().is_in_transaction || intake_.cursor().after < Cursor::at(present).after)
    return false;
  if (setup_.sink.schema_events && !has_announced_ && receipts_.has_room()) {
    require_latest_tables();
    has_announced_ = true;
    std::vector<SinkTable> tables = tables_for(setup_.sink, *stage_.survey);
    std::erase_if(tables, [this](const SinkTable& table) {
      return stage_.survey->tables[table.shape->id].gone_at || copies_.is_outbox(table.shape->id);
    });
    // The empty delivery that follows them says when they are durable.
    feed_.announce(tables, ++last_sent_, intake_.cursor().boundary, parts_.runner.wall_clock());
    deliver(std::make_shared<Batch>(), true);
    return true;
  }
  if (!receipts_.is_all_durable()) return false;
  copies_.finish_rebuilds();
  is_settled_ = setup_.sink.sink->settle();
  return false;
}

// A transaction or a replay that has begun is finished, so that a restart repeats no part of it. A
// copy job cannot end unless the stream goes on.
std::optional<Lsn> OpenLane::ending() const {
  const std::optional<Lsn> asked =
      winds_down_at_ || copies_.is_busy() ? winds_down_at_ : stage_.until;
  if (!asked) return std::nullopt;
  const Cursor cursor = intake_.cursor();
  return std::max({*asked, cursor.is_inside_transaction() ? cursor.next_break() : Lsn{},
                   is_replaying_ ? replay_end_.value_or(Lsn{}) : Lsn{}});
}

bool OpenLane::has_reached(Lsn ending) const {
  return intake_.cursor().after >= Cursor::at(ending).after && !is_replaying_ &&
         receipts_.is_all_durable();
}

bool OpenLane::has_ended() const {
  if (!winds_down_at_) return false;
  if (copies_.has_loads() && (copies_.is_loading() || !has_streamed_ || place().is_held))
    return true;
  // Capture has stopped, so the rest of the stream will not come.
  if (is_dry_ && !parts_.board.is_capturing() &&
      (receipts_.is_all_durable() || is_replaying_ || place().is_in_transaction))
    return true;
  return has_reached(ending().value_or(Lsn{}));
}

bool OpenLane::is_done() const {
  return stage_.until && !winds_down_at_ && !copies_.is_busy() && is_settled_ &&
         has_reached(ending().value_or(Lsn{}));
}

void OpenLane::wind_down(Lsn through) {
  winds_down_at_ = std::min(winds_down_at_.value_or(through), through);
  copies_.wind_down();
}

void OpenLane::wind_down_near_end() {
  const Lsn end =
      intake_.is_near_end() ? stage_.journal->end().value_or(Cursor{}).next_break() : Lsn{};
  wind_down(std::min(end, stage_.until.value_or(end)));
}

bool OpenLane::stream() {
  if (is_replaying_ && !copies_.has_loads()) {
    replay_end_ = replay_end_.value_or(replay_end());
    const Cursor cursor = intake_.cursor();
    if (!cursor.is_inside_transaction() && cursor.after >= Cursor::at(*replay_end_).after) {
      is_replaying_ = false;
      deliver(std::make_shared<Batch>(), true, true);
    }
  }
  Lsn limit = std::min(ending().value_or(Lsn::never()), copies_.stream_limit(place()));
  if (is_replaying_ && replay_end_ && intake_.cursor().is_inside_transaction())
    limit = std::min(limit, std::max(*replay_end_, intake_.cursor().next_break()));
  const Cursor before = intake_.cursor();
  Intake::Taken taken = intake_.take(limit, copies_.loaded_before_their_changes());
  if (const auto commit = intake_.take_missing_commit()) account_for(*commit);
  if (intake_.take_has_conformed()) require_latest_tables();
  for (const TableName& table : intake_.take_unknown_tables()) pass_over(table);
  is_dry_ = taken.why != Intake::Taken::Why::More;
  wants_more_ = intake_.cursor().after < Cursor::at(limit).after && !intake_.is_held();
  if (taken.why == Intake::Taken::Why::Missing) require_backlog();
  if (!taken.batch) {
    receipts_.pass_quiet(intake_.cursor());
    return intake_.cursor() != before;
  }
  has_streamed_ = true;
  copies_.observe(*taken.batch);
  deliver(std::move(taken.batch), false);
  return true;
}

// A sink that is ahead of the state may be the only witness of a restore. The lane's cursor has not
// passed the commit yet, so after a gap or a crash the next attempt comes here again.
void OpenLane::account_for(Lsn commit) {
  if (stage_.epoch == Epoch{}) return;
  const auto survey_of_this_stream = [this] {
    const std::shared_ptr<const Stage> latest = parts_.board.stage();
    if (latest->ledger != stage_.ledger) throw Cancelled{};
    return latest->survey;
  };
  std::optional<Drift> doubt;
  try {
    doubt = survey_of_this_stream()->account_for(commit, setup_.stop);
  } catch (const GapError&) {
    // Another lane may have reported the same gap meanwhile.
    survey_of_this_stream();
    throw;
  }
  if (!doubt || !can_.mirrors_tables) return;
  for (const TableName& table : names_of_copies(parts_.state, setup_.sink.name)) {
    parts_.state.edit_copy({setup_.sink.name, table}, stage_.epoch, [&](CopyRecord& copy) {
      copy.new_drift = worse(copy.new_drift, doubt);
    });
  }
  parts_.state.save();
  wind_down({});
}

// Capture may have found a table, or a new shape of one, since the sink was opened.
void OpenLane::require_latest_tables() const {
  if (has_other_tables(stage_, *parts_.board.stage(), setup_.sink.name)) throw Cancelled{};
}

void OpenLane::pass_over(const TableName& table) const {
  require_latest_tables();
  const bool had_it = parts_.state.read(
      [&](const State& state) { return state.find_copy(setup_.sink.name, table) != nullptr; });
  if (had_it && !can_.mirrors_tables) {
    log::warn_once(fmt::format("sink {}: passing over changes of {}, which is no longer captured",
                               setup_.sink.name, table.text()));
  }
}

// Below a load's point, transactions reach only the other tables, which is half of each.
Lsn OpenLane::replay_end() {
  Lsn end = sent_through_ == Lsn{} ? Lsn{} : sent_through_.next();
  for (const TableRoute& table : feed_.route().tables) end = std::max(end, table.skip_below);
  return end;
}

void OpenLane::require_backlog() {
  wants_more_ = false;
  const Lsn floor = stage_.ledger->floor();
  if (intake_.cursor().after < Cursor::at(floor).after) {
    if (!receipts_.is_all_durable() && !place().is_in_transaction && !is_replaying_) return;
    throw BacklogLost{intake_.cursor().boundary, floor};
  }
  stage_.ledger->update(setup_.sink.name, [](LaneStanding& lane) { lane.is_stranded = true; });
}

void OpenLane::deliver(std::shared_ptr<const Batch> batch, bool is_load, bool ends_replay) {
  const Instant began = parts_.runner.now();
  Delivery delivery = receipts_.track(std::move(batch), intake_.cursor(), is_load);
  delivery.ends_replay = ends_replay;
  last_sent_ = delivery.id;
  feed_.deliver(std::move(delivery));
  receipts_.accepted(last_sent_, parts_.runner.now() - began);
}

void OpenLane::before_stream(std::span<const Event> events) {
  const Lsn last = events.back().transaction->commit_lsn;
  if (can_.hides_replays && last > sent_through_) {
    save_sent_through(parts_.items, setup_.sink.name, setup_.record.epoch.value_or(Epoch{}), last);
    sent_through_ = last;
  }
  if (!can_.stores_position) return;
  // A sink need not store begins and commits, so only a change can be asked of it later.
  for (const Event& event : std::views::reverse(events)) {
    if ((event.op == Op::Begin || event.op == Op::Commit) && !can_.records_loads) continue;
    receipts_.note_stored(event.position().value_or(Position{}));
    return;
  }
}

void OpenLane::show_if_awaited(bool is_busy, Instant now) {
  if (!can_.shows_late || (is_busy && !showing_.is_due(now))) return;
  const Lsn durable = receipts_.durable().boundary;
  const auto standing = durable > shown_ ? stage_.ledger->find(setup_.sink.name) : std::nullopt;
  if (!standing || !standing->is_awaited) return;
  stage_.ledger->update(setup_.sink.name, [](LaneStanding& lane) { lane.is_awaited = false; });
  setup_.sink.sink->show();
  shown_ = durable;
  showing_.ran(now, parts_.runner.now());
}

bool OpenLane::take_progress() {
  const bool is_idle = is_dry_ && wants_more_ && receipts_.is_all_durable() && !copies_.is_busy() &&
                       parts_.board.is_capturing() &&
                       intake_.cursor().boundary >= stage_.survey->end;
  return receipts_.take_progress() || is_idle || is_done();
}

void OpenLane::publish() {
  const Lsn visible = can_.shows_late ? shown_ : receipts_.durable().boundary;
  // Capture may have found drift since, which the lane has yet to plan for.
  const Lsn incomplete_below = winds_down_at_ ? Lsn::never() : copies_.incomplete_below();
  const Published now{receipts_.durable(),
                      visible,
                      incomplete_below,
                      !copies_.is_loading(),
                      wants_more_ && receipts_.has_room(),
                      is_replaying_,
                      ending().value_or(Lsn::never()),
                      copies_.needs_capture_through()};
  if (std::exchange(published_, now) == now) return;
  stage_.ledger->update(setup_.sink.name, [&](LaneStanding& lane) {
    lane.visible = now.visible;
    lane.incomplete_below = now.incomplete_below;
    lane.owes_reload = lane.owes_reload && now.incomplete_below == Lsn::never();
    lane.is_reading = now.is_reading;
    lane.wants_more = now.wants_more;
    lane.hides_replay = now.hides_replay;
    lane.limit = now.limit;
    lane.needs_capture_through = now.needs_capture_through;
  });
  parts_.monitor.announce();
}

}  // namespace tidemark
