#include "engine/monitor/monitor.h"

#include <ranges>
#include <utility>

namespace tidemark {
namespace {

constexpr std::size_t kMostSightings = 4096;
constexpr std::size_t kMostJobsRemembered = 1024;
constexpr std::size_t kMostJobsListed = 50;
constexpr Duration kLeastLagMarked = std::chrono::seconds{2};
// After this, a sink that does not answer no longer keeps the pipeline from counting as started.
constexpr Duration kLongestOpening = std::chrono::seconds{10};

}  // namespace

Monitor::Subscription::Subscription(Monitor& monitor, std::function<void()> on_news)
    : monitor_{monitor} {
  const std::scoped_lock lock{monitor.mutex_};
  entry_ = monitor.subscribers_.insert(monitor.subscribers_.end(), std::move(on_news));
}

Monitor::Subscription::~Subscription() {
  const std::scoped_lock lock{monitor_.mutex_};
  monitor_.subscribers_.erase(entry_);
}

// The state's lock is taken first, as a lane does.
Status Monitor::snapshot() const {
  std::unique_lock lock{mutex_};
  Status status = status_;
  status.phase = phase_with_lanes();
  status.other_lanes = sinks_;
  for (const SinkConfig& sink : status.config->sinks) {
    auto entry = status.other_lanes.extract(sink.name);
    status.sinks.push_back(entry ? std::move(entry.mapped()) : SinkFigures{});
  }
  const auto state = state_;
  const auto stage = stage_;
  lock.unlock();
  status.jobs = recent_jobs();
  std::erase_if(status.other_lanes, [&](const auto& lane) {
    return !stage || stage->find_lane(lane.first) == nullptr;
  });
  if (state) state->read([&](const State& whole) { status.add_state(whole); });
  if (!stage) {
    lock.lock();
    for (std::size_t i = 0; i < status.sinks.size(); ++i) {
      status.sinks[i].behind_since = behind_since(status.config->sinks[i].name,
                                                  {.durable = Cursor::at(status.sinks[i].durable)});
    }
    return status;
  }

  const Standings lanes = stage->ledger->all();
  status.journal_bytes = stage->journal->segments().size();
  lock.lock();
  for (std::size_t i = 0; i < status.sinks.size(); ++i) {
    const auto lane = lanes.find(status.config->sinks[i].name);
    if (lane == lanes.end()) continue;
    add_standing(lane->second, *stage->journal, status.sinks[i]);
    status.sinks[i].behind_since = behind_since(lane->first, lane->second);
  }
  for (auto& [name, figures] : status.other_lanes) {
    if (lanes.contains(name)) add_standing(lanes.at(name), *stage->journal, figures);
  }
  return status;
}

void Monitor::add_standing(const LaneStanding& lane, const Journal& journal, SinkFigures& sink) {
  sink.is_let_go = !lane.durable;
  sink.durable = lane.durable.value_or(Cursor{}).boundary;
  sink.accepted = lane.durable ? lane.accepted.boundary : Lsn{};
  if (sink.state != LaneState::Paused && sink.state != LaneState::Parked)
    sink.waiting_since = lane.waiting_since;
  if (sink.trouble_at < lane.moved_at || !lane.waiting_since) sink.trouble.clear();
  // A sink that repeats a request by itself keeps its lane waiting, and so unable to say.
  if (!sink.trouble.empty() && sink.state == LaneState::Following) {
    sink.state = LaneState::Retrying;
    sink.state_since = sink.waiting_since.value_or(sink.trouble_at);
  }
  sink.journal_bytes = lane.durable ? journal.segments().size_after(lane.durable->after) : 0;
}

std::optional<Instant> Monitor::behind_since(const std::string& sink,
                                             const LaneStanding& lane) const {
  if (!lane.durable) return std::nullopt;
  const Lsn durable = lane.durable->boundary;
  std::optional<Instant> since;
  const auto unseen =
      std::ranges::upper_bound(sightings_, durable, {}, &std::pair<Instant, Lsn>::second);
  if (unseen != sightings_.end()) since = unseen->first;
  const auto or_since = [&](Timestamp time) {
    return earlier(since, Clock::now() - (wall_clock_now() - time));
  };
  if (lane.oldest_pending) return or_since(on_our_clock(*lane.oldest_pending));
  const auto inherited = inherited_lags_.find(sink);
  if (inherited == inherited_lags_.end() || durable > inherited->second.cursor) return since;
  return or_since(inherited->second.since);
}

std::optional<std::map<std::string, LagMark>> Monitor::lag_marks() const {
  const std::scoped_lock lock{mutex_};
  if (!stage_) return std::nullopt;
  std::map<std::string, LagMark> marks;
  const Instant now = Clock::now();
  for (const auto& [name, lane] : stage_->ledger->all()) {
    const Duration lag = now - behind_since(name, lane).value_or(now);
    if (!lane.durable || lag < kLeastLagMarked) continue;
    marks[name] = {lane.durable->boundary,
                   wall_clock_now() - std::chrono::duration_cast<Timestamp::duration>(lag)};
  }
  return marks;
}

void Monitor::inherit(std::map<std::string, LagMark> lags, const std::vector<JobReport>& jobs) {
  const std::scoped_lock lock{mutex_};
  inherited_lags_ = std::move(lags);
  jobs_.insert(jobs_.begin(), jobs.begin(), jobs.end());
}

Phase Monitor::phase_with_lanes() const {
  if (status_.phase != Phase::Streaming && status_.phase != Phase::Starting) return status_.phase;
  std::set<LaneState> states;
  for (const SinkConfig& sink : status_.config->sinks) {
    const auto found = sinks_.find(sink.name);
    const SinkFigures none;
    const SinkFigures& lane = found == sinks_.end() ? none : found->second;
    const bool is_silent =
        lane.state == LaneState::Opening && Clock::now() - lane.state_since > kLongestOpening;
    states.insert(is_silent ? LaneState::Retrying : lane.state);
  }
  if (states.contains(LaneState::Loading)) return Phase::Loading;
  if (states.contains(LaneState::Closed) || states.contains(LaneState::Opening))
    return Phase::Starting;
  return states.contains(LaneState::Retrying) && !states.contains(LaneState::Following)
             ? Phase::Retrying
             : status_.phase;
}

Timestamp Monitor::on_our_clock(Timestamp source_time) const {
  return source_time - std::chrono::duration_cast<Timestamp::duration>(
                           status_.wal ? status_.wal->clock_lead : Duration{});
}

std::shared_ptr<const Config> Monitor::config() const {
  const std::scoped_lock lock{mutex_};
  return status_.config;
}

std::shared_ptr<const StateKeeper> Monitor::state() const {
  const std::scoped_lock lock{mutex_};
  return state_;
}

Phase Monitor::phase() const {
  const std::scoped_lock lock{mutex_};
  return phase_with_lanes();
}

std::optional<SourceHealth> Monitor::health() const {
  const std::scoped_lock lock{mutex_};
  return status_.wal;
}

void Monitor::announce() {
  const std::scoped_lock lock{mutex_};
  for (const auto& on_news : subscribers_) on_news();
}

void Monitor::attach(std::shared_ptr<const StateKeeper> state) {
  std::map<std::string, Lsn> cursors;
  if (state) {
    state->read([&](const State& whole) {
      for (const auto& [name, sink] : whole.sinks) cursors[name] = sink.lane.cursor.value_or(Lsn{});
    });
  }
  const std::scoped_lock lock{mutex_};
  for (const auto& [name, cursor] : cursors)
    inherited_lags_[name] = lag_at_rest(name, cursor, state->saved_before_start(), inherited_lags_);
  state_.swap(state);
  stage_.reset();
  status_.last_turn.reset();
  status_.streaming_from.clear();
  if (status_.phase == Phase::Streaming) status_.phase = Phase::Starting;
  for (SinkFigures& sink : sinks_ | std::views::values) sink.state = LaneState::Closed;
}

void Monitor::follow(std::shared_ptr<const Stage> stage) {
  const std::scoped_lock lock{mutex_};
  stage_.swap(stage);
}

std::shared_ptr<const Stage> Monitor::stage() const {
  const std::scoped_lock lock{mutex_};
  return stage_;
}

void Monitor::stand_by(bool is_standing_by) {
  const std::scoped_lock lock{mutex_};
  status_.phase = is_standing_by ? Phase::StandingBy : Phase::Starting;
  status_.failing_since.reset();
}

void Monitor::start_streaming(std::string server_started_at) {
  const std::scoped_lock lock{mutex_};
  status_.phase = Phase::Streaming;
  status_.streaming_from = std::move(server_started_at);
  status_.slot_dropped = false;
}

void Monitor::stop_streaming() {
  const std::scoped_lock lock{mutex_};
  status_.last_turn.reset();
  status_.streaming_from.clear();
}

void Monitor::note_source_failure(const std::string& reason, Instant now) {
  const std::scoped_lock lock{mutex_};
  status_.phase = Phase::Retrying;
  status_.failing_since = status_.failing_since.value_or(now);
  status_.failure = reason;
  ++status_.source_retries;
}

void Monitor::note_stream(const StreamFigures& stream, Instant now) {
  const std::scoped_lock lock{mutex_};
  status_.stream = stream;
  status_.last_turn = now;
  if (!stream.is_failing) status_.failing_since.reset();
}

void Monitor::note_health(const SourceHealth& health) {
  std::unique_lock lock{mutex_};
  const auto stage = stage_;
  lock.unlock();
  Lsn everywhere = stage ? Lsn::never() : Lsn{};
  const Standings lanes = stage ? stage->ledger->all() : Standings{};
  for (const auto& [name, lane] : lanes)
    everywhere = std::min(everywhere, lane.durable ? lane.durable->boundary : everywhere);

  lock.lock();
  status_.wal = health;
  status_.source_trouble.reset();
  for (const auto& [name, lane] : lanes) {
    if (!lane.durable || lane.durable->boundary >= health.flushed) inherited_lags_.erase(name);
  }
  if (status_.streaming_from.empty() && health.retention)
    status_.stream.confirmed = health.retention->confirmed;
  // After a restore, the positions seen before mean nothing.
  if (!sightings_.empty() && health.flushed < sightings_.back().second) sightings_.clear();
  if (sightings_.empty() || health.flushed > sightings_.back().second)
    sightings_.emplace_back(health.asked, health.flushed);
  while (!sightings_.empty() && sightings_.front().second <= everywhere) sightings_.pop_front();
  if (sightings_.size() > kMostSightings) {
    std::size_t place = 0;
    std::erase_if(sightings_, [&place](const auto&) { return place++ % 2 == 1; });
  }
}

void Monitor::count(const Batch& batch) {
  std::map<const Table*, TableFigures> counts;
  const Table* table = nullptr;
  TableFigures* figures = nullptr;
  for (const Event& event : batch.events()) {
    if (event.op > Op::Truncate || (event.op == Op::Truncate && event.transaction->was_read()))
      continue;
    if (figures == nullptr || event.table != table) figures = &counts[table = event.table];
    std::size_t bytes = 0;
    for (const Value& value : event.keyed_row()) bytes += value.text().size();
    ++figures->rows[static_cast<std::size_t>(event.op)];
    figures->bytes[static_cast<std::size_t>(event.op)] += bytes;
  }
  const std::scoped_lock lock{mutex_};
  for (const auto& [shape, more] : counts) {
    TableFigures& total = status_.tables[shape->name];
    std::ranges::transform(total.rows, more.rows, total.rows.begin(), std::plus{});
    std::ranges::transform(total.bytes, more.bytes, total.bytes.begin(), std::plus{});
  }
}

void Monitor::note_drift(const std::set<TableName>& tables) {
  const std::scoped_lock lock{mutex_};
  for (const TableName& table : tables) ++status_.tables[table].drifts;
}

void Monitor::note_latency(const std::string& sink, Timestamp committed, std::uint64_t commits) {
  const std::scoped_lock lock{mutex_};
  const std::chrono::duration<double> took = wall_clock_now() - on_our_clock(committed);
  sinks_[sink].latency.add(std::max(took.count(), 0.0), commits);
}

Monitor::JobNews Monitor::job_news(const std::string& id) const {
  const std::scoped_lock lock{mutex_};
  JobNews news;
  for (const JobReport& job : jobs_) {
    if (job.id != id) continue;
    news.rows = job.rows.value_or(news.rows);
    if (job.was_given_up()) news.failure = job.detail;
  }
  return news;
}

std::vector<JobReport> Monitor::recent_jobs() const {
  const std::scoped_lock lock{mutex_};
  std::vector<JobReport> jobs;
  for (std::size_t i = 0; i < jobs_.size(); ++i) {
    if (i + kMostJobsListed >= jobs_.size() || !jobs_[i].has_ended()) jobs.push_back(jobs_[i]);
  }
  return jobs;
}

void Monitor::note_job(JobReport job) {
  if (job.has_ended()) job.ended = wall_clock_now();
  const std::scoped_lock lock{mutex_};
  const auto before = std::ranges::find_if(jobs_, [&](const JobReport& other) {
    return other.id == job.id && other.sink == job.sink && other.table == job.table;
  });
  if (before != jobs_.end()) {
    if (before->was_given_up()) return;
    jobs_.erase(before);
  }
  if (jobs_.size() >= kMostJobsRemembered) jobs_.pop_front();
  jobs_.push_back(std::move(job));
}

void Monitor::note_job_progress(const std::string& sink, const JobFigures& figures, Instant now) {
  with_sink(sink, [&](SinkFigures& lane) {
    if (!lane.job || lane.job->rows != figures.rows || lane.job->activity != figures.activity)
      lane.job_moved_at = now;
    lane.job = figures;
  });
}

bool Monitor::is_visible(const std::string& sink, Lsn position) const {
  // Held throughout, because the ledger wakes a capture that goes with the stage.
  const std::scoped_lock lock{mutex_};
  const auto lane = stage_ ? stage_->ledger->find(sink) : std::nullopt;
  if (!lane || !lane->durable) return false;
  const Lsn needed = std::max({position, lane->incomplete_below, Lsn{1}});
  if (lane->visible >= needed) return true;
  if (lane->durable->next_break() >= needed && !lane->is_awaited) {
    stage_->ledger->update(sink, [](LaneStanding& standing) { standing.is_awaited = true; });
    stage_->journal->wake_readers();
  }
  return false;
}

void Monitor::ask_for_nudge() {
  if (!nudge_wanted_.exchange(true)) source_wanted_.notify();
}

}  // namespace tidemark
