#include "engine/monitor/monitor.h"

#include <utility>

#include "config/config.h"
#include "pipeline/mailbox.h"
#include "state/state.h"

namespace tidemark {
namespace {

CopyFigures::Work work_on(const TableRecord& record) {
  using Work = CopyFigures::Work;
  if (record.load_due) return Work::Load;
  if (!record.backfill) return Work::None;
  return record.backfill->must_finish() ? Work::RequiredBackfill : Work::Refresh;
}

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

Monitor::Monitor(const Config& config) : config_{config} {
  status_.sinks.resize(config.sinks.size());
}

Status Monitor::snapshot() {
  return with_status([](const Status& status) { return status; });
}

Phase Monitor::phase() {
  return with_status([](const Status& status) { return status.phase; });
}

void Monitor::announce() {
  const std::scoped_lock lock{mutex_};
  for (const auto& on_news : subscribers_) on_news();
}

void Monitor::enter(Phase phase) {
  const std::scoped_lock lock{mutex_};
  status_.phase = phase;
  status_.load.reset();
  if (phase == Phase::StandingBy) status_.failing_since.reset();
}

void Monitor::start_streaming(std::string server_started_at) {
  enter(Phase::Streaming);
  with_status([&](Status& status) { status.streaming_from = std::move(server_started_at); });
}

void Monitor::note_failure(const std::string& sink, const std::string& reason) {
  const std::scoped_lock lock{mutex_};
  status_.phase = Phase::Retrying;
  status_.failing_since = status_.failing_since.value_or(Clock::now());
  status_.failure = reason;
  if (sink.empty()) ++status_.source_retries;
  for (std::size_t i = 0; i < status_.sinks.size(); ++i) {
    SinkFigures& figures = status_.sinks[i];
    if (config_.sinks[i].name != sink) {
      figures.waiting_since.reset();
      continue;
    }
    ++figures.retries;
    figures.trouble = reason;
    figures.waiting_since = earlier(figures.waiting_since, status_.failing_since);
  }
}

void Monitor::note_state(const State& state) {
  std::map<CopyName, CopyFigures> copies;
  std::vector<Lsn> incomplete_below(config_.sinks.size());
  for (std::size_t i = 0; i < config_.sinks.size(); ++i) {
    const auto sink = state.sinks.find(config_.sinks[i].name);
    if (sink == state.sinks.end()) continue;
    for (const auto& [table, record] : sink->second.tables) {
      if (record.left_out) continue;
      const CopyFigures::Work work = work_on(record);
      copies[{sink->first, table}] = {work, record.drift, record.version(state.epoch)};
      const bool lacks_rows = work >= CopyFigures::Work::RequiredBackfill;
      incomplete_below[i] =
          std::max(incomplete_below[i], lacks_rows ? Lsn{UINT64_MAX} : record.mend_below);
    }
  }
  const std::scoped_lock lock{mutex_};
  for (std::size_t i = 0; i < incomplete_below.size(); ++i)
    status_.sinks[i].incomplete_below = incomplete_below[i];
  for (const auto& copy : copies) status_.tables[copy.first.second];
  status_.copies.swap(copies);
}

void Monitor::note_load(std::optional<LoadFigures> load) {
  const std::scoped_lock lock{mutex_};
  status_.load = std::move(load);
}

void Monitor::attach(Mailbox* mailbox) {
  const std::scoped_lock lock{mutex_};
  mailbox_ = mailbox;
  status_.last_turn.reset();
  status_.streaming_from.clear();
  status_.oldest_undelivered.reset();
  status_.load.reset();
  // Until a session has looked, a sink may have lost its data, or the source its history.
  for (SinkFigures& sink : status_.sinks) sink.visible = {};
}

void Monitor::interrupt(const std::string& reason) {
  const std::scoped_lock lock{mutex_};
  if (mailbox_ != nullptr) mailbox_->fail(std::make_exception_ptr(RetryError{reason}));
}

bool Monitor::is_visible(const std::vector<std::size_t>& sinks, Lsn position) {
  const std::scoped_lock lock{mutex_};
  bool everywhere = true;
  for (const std::size_t index : sinks) {
    SinkFigures& sink = status_.sinks[index];
    const Lsn needed = std::max({position, sink.incomplete_below, Lsn{1}});
    if (sink.visible >= needed) continue;
    everywhere = false;
    if (sink.durable >= needed && mailbox_ != nullptr && !std::exchange(sink.wanted_visible, true))
      mailbox_->wakeup().notify();
  }
  return everywhere;
}

void Monitor::ask_for_nudge() {
  if (!nudge_wanted_.exchange(true)) source_wanted_.notify();
}

}  // namespace tidemark
