#include "engine/capture/capture.h"

#include <ranges>

#include "os/log.h"
#include "sinks/sink.h"
#include "state/side_items.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;
using Input = ChangeReader::Input;

// A restart can fall into a rotation or a failover, and systemd does not restart what has stopped.
constexpr Duration kPatienceAtRestart = 10s;

bool is_idle(const LaneStanding& lane, Position last_event) {
  return lane.wants_more && lane.accepted.after >= last_event;
}

LoggedNames names_that_logs_list(const Config& config) {
  std::vector<TablePattern> patterns;
  for (const SinkConfig& sink : config.sinks) {
    if (sink.sink->capabilities().mirrors_tables) continue;
    if (sink.tables.empty()) return {};
    patterns.insert(patterns.end(), sink.tables.begin(), sink.tables.end());
  }
  return {std::move(patterns)};
}

std::unique_ptr<Source> source_for_capture(const Parts& parts,
                                           const std::shared_ptr<const Config>& config,
                                           const std::stop_token& stop) {
  std::unique_ptr<Source> source = parts.make_source(config, stop);
  source->set_logged_names(names_that_logs_list(*config));
  return source;
}

}  // namespace

Capture::Capture(Parts& parts, std::shared_ptr<const Config> config, Options options)
    : parts_{parts},
      options_{options},
      config_{std::move(config)},
      source_{source_for_capture(parts, config_, cancel_.get_token())},
      starter_{parts, parts.capture, options.takes_over},
      retry_{parts.retry_limits(*config_), parts.runner.random()} {
  parts_.board.subscribe(parts_.capture);
  task_ = parts.runner.start([this](Instant now) { return step(now); }, parts_.capture);
}

Capture::~Capture() {
  cancel_.request_stop();
  task_.reset();
  parts_.board.unsubscribe(parts_.capture);
}

void Capture::reconfigure(std::shared_ptr<const Config> config) {
  const std::scoped_lock lock{mutex_};
  orders_.config = std::move(config);
  parts_.capture.notify();
}

void Capture::survey_again() {
  const std::scoped_lock lock{mutex_};
  orders_.surveys_again = true;
  parts_.capture.notify();
}

void Capture::halt() {
  {
    const std::scoped_lock lock{mutex_};
    orders_.halts = true;
    orders_.finishes = standing_.is_finishing = false;
    parts_.capture.notify();
  }
  cancel_.request_stop();
}

void Capture::finish(bool must_be_complete) {
  const std::scoped_lock lock{mutex_};
  orders_.finishes = standing_.is_finishing = true;
  orders_.must_be_complete = must_be_complete;
  parts_.capture.notify();
}

Capture::Standing Capture::standing() const {
  const std::scoped_lock lock{mutex_};
  return standing_;
}

void Capture::save_cursors() try {
  if (!starter_.has_started()) return;
  starter_.record_cursors();
  parts_.state.save_whole();
} catch (const std::runtime_error& error) {
  log::debug("could not save the cursors: {}", error.what());
}

void Capture::report(const std::function<void(Standing&)>& change) {
  const std::scoped_lock lock{mutex_};
  change(standing_);
  parts_.engine.notify();
}

Runner::Turn Capture::step(Instant now) {
  if (standing().has_ended) return {now + 1h};
  try {
    try {
      return work(now);
    } catch (const TablesOutdated& reason) {
      log::info("{}; looking at the tables again", reason.what());
    } catch (const Cancelled&) {
      log::debug("capture was cut short");
    } catch (const GapError& gap) {
      if (config_->source.on_gap == OnGap::Stop && !parts_.board.dropped_slot()) throw;
      starter_.note_gap(std::string{gap.explanation()});
      back_off(RetryError{std::string{gap.cause()}});
    } catch (const RetryError& error) {
      back_off(error);
    }
    close_reader();
  } catch (...) {
    fail(std::current_exception());
  }
  return {now};
}

Runner::Turn Capture::work(Instant now) {
  const Orders orders = [this] {
    const std::scoped_lock lock{mutex_};
    Orders taken = orders_;
    orders_.config.reset();
    orders_.surveys_again = false;
    return taken;
  }();
  if (!orders.halts) obey(orders);
  if (auto gap = parts_.board.take_gap()) throw GapError{*gap};
  if (orders.finishes && (reader_ || !orders.must_be_complete)) {
    end(orders.must_be_complete, now);
    return {now};
  }
  if (reader_) return read(orders.halts, now);
  if (!orders.halts && now >= retry_at_) return connect(now);
  if (orders.halts && !standing().has_halted)
    report([](Standing& standing) { standing.has_halted = true; });
  // The lanes go on with what the journal has.
  return {std::min(orders.halts ? now + 1s : retry_at_, save_progress(false, now))};
}

void Capture::obey(const Orders& orders) {
  if (orders.surveys_again) close_reader();
  if (!orders.config) return;
  const bool has_same_stream = orders.config->digests.stream == config_->digests.stream;
  config_ = orders.config;
  retry_ = {parts_.retry_limits(*config_), parts_.runner.random()};
  retry_at_ = {};
  if (!has_same_stream) close_reader();
  // A reader needs nothing more of the source that made it.
  source_ = source_for_capture(parts_, config_, cancel_.get_token());
  if (reader_) stage_ = starter_.restage(config_);
}

Runner::Turn Capture::connect(Instant now) {
  const std::shared_ptr<const Stage> stage = starter_.start(*source_, config_, now);
  if (!stage) return {now + 100ms};
  if (!stage_ || stage_->ledger != stage->ledger) {
    backlog_ = std::make_unique<Backlog>(stage->journal, stage->ledger, now);
    releaser_ = std::make_unique<Releaser>(parts_, starter_, *backlog_, *stage);
  }
  stage_ = stage;
  const Standings lanes = stage->ledger->all();
  const Cursor start =
      backlog_->rewind_if_needed({*config_, lanes, std::nullopt, now, parts_.runner.wall_clock()});
  batcher_ =
      std::make_unique<Batcher>(config_->batch, start, std::bind_front(&Capture::append, this));
  const auto reads_constraints = [](const SinkConfig& sink) {
    return sink.sink->capabilities().reads_constraints;
  };
  reader_ = source_->changes(
      {.from = start.boundary,
       .released = stage->ledger->floor(),
       .follows_constraints = std::ranges::any_of(config_->sinks, reads_constraints),
       .notes = source_notes(parts_.items),
       .key_notes = key_notes(parts_.items),
       .crash_point = parts_.crash_point,
       .wakeup = &parts_.capture,
       .stop = cancel_.get_token()});
  // The lanes may have been done only under the stage before.
  report([this](Standing& standing) {
    if (orders_.must_be_complete) orders_.finishes = standing.is_finishing = false;
  });
  parts_.board.set_capturing(true);
  parts_.monitor.start_streaming(stage->survey->id.started_at);
  return {now};
}

void Capture::flush_reader() {
  if (releaser_) releaser_->abandon_save();
  if (batcher_) batcher_->flush();
  if (reader_) starter_.record_last_read(*reader_);
}

// Nothing is lost with a reader: the next starts where the journal ends.
void Capture::close_reader() {
  flush_reader();
  reader_.reset();
  batcher_.reset();
  unvouched_ = nullptr;
  starter_.forget_survey();
  source_->disconnect();
  parts_.board.set_capturing(false);
  parts_.monitor.stop_streaming();
  report([this](Standing& standing) {
    if (orders_.must_be_complete) orders_.finishes = standing.is_finishing = false;
  });
}

void Capture::append(std::unique_ptr<Batch> batch, Cursor through) {
  if (unvouched_) return;
  try {
    if (reader_) reader_->vouch_for(batch.get(), through.boundary);
  } catch (...) {
    unvouched_ = std::current_exception();
    parts_.capture.notify();
    return;
  }
  if (batch) parts_.monitor.count(*batch);
  if (batch) retry_.reached(through.after);
  stage_->journal->append(std::move(batch), through, parts_.runner.wall_clock());
}

Runner::Turn Capture::read(bool halts, Instant now) {
  if (unvouched_) std::rethrow_exception(unvouched_);
  const Standings lanes = stage_->ledger->all();
  const std::optional<SourceHealth> health = parts_.monitor.health();
  const Backlog::Moment moment{*config_, lanes, health, now, parts_.runner.wall_clock()};
  const bool has_room = backlog_->tend(moment);
  if (!halts && backlog_->needs_rewind(moment)) {
    close_reader();
    return {now};
  }
  const ChangeReader::Conditions conditions =
      conditions_of(moment, has_room && is_needed(lanes, halts));
  const Input input = reader_->read(*batcher_, conditions, now);
  if (halts) batcher_->flush();
  const bool has_taker = close_batch_if_due(input, lanes, conditions.has_room, now);
  if (halts && !standing().has_halted)
    report([](Standing& standing) { standing.has_halted = true; });
  const Lsn received = batcher_->received();
  if (input == Input::Drained && received >= stage_->survey->end) {
    retry_.progress();
    backlog_->note_caught_up();
  }

  const bool all_are_done =
      std::ranges::all_of(lanes | std::views::values, [&](const LaneStanding& lane) {
        return !lane.durable || lane.durable->boundary >= received;
      });
  const Releaser::Outcome outcome =
      releaser_->step(moment, reader_.get(), input == Input::AwaitsRelease && all_are_done);
  if (outcome.has_released) retry_.progress();
  starter_.drop_former_journal_if_unused();
  parts_.monitor.note_stream(
      {received, reader_->released(), retry_.without_progress(now) > Duration{},
       backlog_->is_full(), backlog_->is_holding()},
      now);
  if (outcome.has_released && input == Input::AwaitsRelease) return {now};
  Runner::Turn next = reader_->next_turn(input, conditions, now);
  next.at = std::min({next.at, outcome.again, has_room ? next.at : now + 100ms});
  if (has_taker) next.at = std::min(next.at, batcher_->deadline().value_or(next.at));
  return next;
}

// While every lane is busy the batch grows, unless the source is waiting for the journal to take
// it.
bool Capture::close_batch_if_due(Input input, const Standings& lanes, bool has_room, Instant now) {
  const Position last_event = stage_->journal->last_event();
  const auto all = lanes | std::views::values;
  const bool has_taker =
      backlog_->is_holding() || std::ranges::none_of(all, &LaneStanding::is_reading) ||
      std::ranges::any_of(all, [&](const LaneStanding& lane) {
        return lane.role != LaneStanding::Role::Cleaner && is_idle(lane, last_event);
      });
  const bool is_awaited = std::ranges::any_of(all, [&](const LaneStanding& lane) {
    const Lsn limit = std::max(lane.limit.value_or(Lsn{}), lane.needs_capture_through);
    return limit > stage_->journal->end().value_or(Cursor{}).boundary &&
           limit <= batcher_->received();
  });
  if (input == Input::AwaitsRelease || is_awaited) {
    batcher_->flush();
  } else if (!batcher_->holds_events() || (has_taker && (input == Input::Drained || !has_room))) {
    batcher_->offer(now);
  }
  return has_taker;
}

bool Capture::is_needed(const Standings& lanes, bool halts) const {
  const Position end = stage_->journal->end().value_or(Cursor{}).after;
  const Lsn usual = halts ? Lsn{} : stage_->until.value_or(Lsn::never());
  return end < Cursor::at(usual).after || std::ranges::any_of(
                                              lanes | std::views::values,
                                              [&](const LaneStanding& lane) {
                                                return lane.limit &&
                                                       (!halts || lane.limit != Lsn::never()) &&
                                                       end < Cursor::at(*lane.limit).after;
                                              });
}

ChangeReader::Conditions Capture::conditions_of(const Backlog::Moment& moment,
                                                bool has_room) const {
  ChangeReader::Conditions conditions{.has_room = has_room,
                                      .lanes_are_idle = true,
                                      .until = stage_->until,
                                      .health = moment.health};
  const Position last_event = stage_->journal->last_event();
  bool one_is_done = false;
  bool one_is_not = false;
  for (const LaneStanding& lane : moment.lanes | std::views::values) {
    if (!lane.durable || lane.role == LaneStanding::Role::RemovedLog) continue;
    (lane.durable->after >= last_event ? one_is_done : one_is_not) = true;
    conditions.lanes_are_idle &= is_idle(lane, last_event) && !lane.hides_replay;
    conditions.lanes_are_uneven |= !lane.is_reading || lane.hides_replay;
    conditions.busy_time = std::max(conditions.busy_time, lane.busy_time);
    if (conditions.until && lane.limit) conditions.until = std::max(conditions.until, lane.limit);
  }
  conditions.lanes_are_uneven |= one_is_done && one_is_not;
  return conditions;
}

Instant Capture::save_progress(bool at_once, Instant now) {
  if (!releaser_) return Instant::max();
  const Standings lanes = stage_->ledger->all();
  const std::optional<SourceHealth> health = parts_.monitor.health();
  const Backlog::Moment moment{*config_, lanes, health, now, parts_.runner.wall_clock()};
  const Instant again = releaser_->step(moment, reader_.get(), at_once).again;
  if (at_once) backlog_->tend(moment);
  return again;
}

void Capture::end(bool must_be_complete, Instant now) {
  flush_reader();
  if (unvouched_ && must_be_complete) std::rethrow_exception(unvouched_);
  save_progress(true, now);
  if (reader_) {
    reader_->await_release();
    if (must_be_complete) reader_->require_complete();
  }
  if (starter_.has_started()) parts_.state.save_whole();
  log::info("stopped{}", reader_ ? "; confirmed " + reader_->released().text() : "");
  reader_.reset();
  report([](Standing& standing) { standing.has_halted = standing.has_ended = true; });
}

void Capture::back_off(const RetryError& error) {
  starter_.note_lost_contact();
  parts_.items.require_lease();
  if (cancel_.stop_requested())
    throw GaveUp{fmt::format("could not stop cleanly: {}", error.what())};
  const Instant now = parts_.runner.now();
  const auto* const refusal = dynamic_cast<const PassingRefusal*>(&error);
  if (refusal != nullptr && !starter_.has_started() && !options_.has_stood_by) {
    first_refused_ = first_refused_.value_or(now);
    if (!(config_->state_table || parts_.has_run()) ||
        now >= *first_refused_ + kPatienceAtRestart || retry_.exhausted(now))
      throw StopError{refusal->as_mistake()};
  }
  parts_.monitor.note_source_failure(error.what(), now);
  const Duration wait = retry_.failed(now);
  if (retry_.exhausted(now))
    throw GaveUp{fmt::format("no progress for {}: {}", duration_text(retry_.without_progress(now)),
                             error.what())};
  log::warning("{}; retrying in {}", error.what(), duration_text(wait));
  retry_at_ = now + wait;
}

void Capture::fail(std::exception_ptr failure) {
  flush_reader();
  reader_.reset();
  batcher_.reset();
  parts_.board.set_capturing(false);
  report([&](Standing& standing) {
    standing.has_halted = standing.has_ended = true;
    standing.failure = std::move(failure);
  });
}

}  // namespace tidemark
