#include "engine/capture/starter.h"

#include <ranges>

#include "core/text.h"
#include "engine/lane/outbox_cleaner.h"
#include "os/log.h"
#include "state/side_items.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

// Sinks that are ready within this of the first are loaded from the very start of the stream.
constexpr Duration kWaitForOtherSinks = 1s;
constexpr Duration kSurveyGoodFor = 3s;

// A dead letter file with the default name follows its sink's rename.
void move_dead_letters(const Config& config, const PlanNews& news) {
  const auto file_of = [&](const std::string& sink) {
    return config.state_dir / fmt::format("dead-letters-{}.jsonl", percent_encode(sink));
  };
  for (const auto& [name, former] : news.former_names) {
    if (config.find_sink(name)->dead_letter_file == file_of(name) &&
        std::filesystem::exists(file_of(former)) && !std::filesystem::exists(file_of(name)))
      std::filesystem::rename(file_of(former), file_of(name));
  }
}

}  // namespace

std::shared_ptr<const Stage> Starter::start(Source& source,
                                            const std::shared_ptr<const Config>& config,
                                            Instant now) {
  if (std::exchange(config_, config) != config) {
    lanes_ = OutboxCleaner::with_cleaner(*config);
    survey_.reset();
  }
  if (!journal_ && !survey_) open_journals();
  if (!survey_) survey(source, now);
  if ((gap_ || !survey_->kept_from) && !has_ready_sink(source, now)) return nullptr;
  const bool needs_stream = gap_ || !survey_->kept_from;

  if (ledger_) record_cursors();
  if (gap_) keep_former_journal();
  if (gap_ && survey_->kept_from) source.end_stream();
  survey_ = source.publish(memory());
  plan();
  if (needs_stream && parts_.board.dropped_slot()) {
    forget_dropped_slot(parts_.items);
    parts_.board.set_dropped_slot(std::nullopt);
  }
  if (parts_.until && !until_) until_ = source.reachable(parts_.until->lsn);
  if (needs_stream) begin(source);
  if (!ledger_) sent_before_ = survey_->outlives_failover ? Lsn{} : survey_->end;
  is_first_ = false;
  has_kept_contact_ = true;
  return post_stage();
}

void Starter::survey(Source& source, Instant now) {
  if (is_first_ && !parts_.board.dropped_slot())
    parts_.board.set_dropped_slot(read_dropped_slot(parts_.items));
  survey_ = source.survey(memory(), takes_over_);
  takes_over_ = false;
  surveyed_at_ = now;
  gap_ = survey_->gap ? survey_->gap : known_gap_;
  if (const auto dropped =
          survey_->is_remembered_stream ? parts_.board.dropped_slot() : std::nullopt) {
    gap_ = dropped;
  } else if (gap_ && config_->source.on_gap == OnGap::Stop) {
    throw GapError{*gap_};
  }
  if (!gap_ && survey_->kept_from) return;
  auto trial = std::make_shared<State>(parts_.state.read([](const State& state) { return state; }));
  plan_start(facts(), *trial);
  enter_stream({survey_->end}, *trial);
  parts_.board.post(std::make_shared<Stage>(Stage{config_, lanes_, survey_, std::move(trial)}));
}

SourceMemory Starter::memory() const {
  SourceMemory memory =
      parts_.state.read([&](const State& state) { return source_memory(state, parts_.items); });
  memory.has_kept_contact = has_kept_contact_;
  const auto see = [&](const Cursor& cursor) {
    memory.furthest_seen = std::max(memory.furthest_seen, cursor.next_break());
  };
  if (const auto run = journal_ ? journal_->segments().run() : std::nullopt) {
    see(run->through);
    memory.oldest_needed = std::min(memory.oldest_needed, run->from.boundary);
  }
  if (const auto end = journal_ ? journal_->end() : std::nullopt) see(*end);
  for (const auto& lane : ledger_ ? ledger_->all() : Standings{}) see(lane.second.accepted);
  if (ledger_) see(Cursor::at(sent_before_));
  // A sink is sent changes before its cursor is saved, and only some sinks can say which.
  memory.knows_all_sent = memory.knows_all_sent || ledger_ ||
                          std::ranges::all_of(config_->sinks, [](const SinkConfig& sink) {
                            return sink.sink->capabilities().stores_position;
                          });
  return memory;
}

StartFacts Starter::facts() const {
  return {*config_,
          lanes_,
          *survey_,
          gap_,
          is_first_,
          parts_.runner.wall_clock(),
          parts_.runner.random_id()};
}

Epoch Starter::epoch() const {
  return parts_.state.read([](const State& state) { return state.epoch; });
}

// A stream that no sink reads would only make the source keep its log.
bool Starter::has_ready_sink(Source& source, Instant now) {
  std::map<std::string, bool> trials = parts_.board.trials();
  const bool all_answered = trials.size() >= lanes_.size();
  trials.erase(OutboxCleaner::kName);
  const bool is_fresh = now - surveyed_at_ < kSurveyGoodFor;
  if (std::ranges::count(trials | std::views::values, true) == 0) {
    first_ready_at_.reset();
    if (!is_fresh) source.disconnect();
    return false;
  }
  first_ready_at_ = earlier(first_ready_at_, now);
  if (!all_answered && now - first_ready_at_.value_or(now) < kWaitForOtherSinks) return false;
  if (!is_fresh) survey(source, now);
  first_ready_at_.reset();
  return true;
}

// What the journal has is still owed to the logs, before they are loaded again.
void Starter::keep_former_journal() {
  if (!journal_ || former_journal_) return;
  std::ignore = journal_->write_out_all(parts_.runner.wall_clock());
  std::ignore = journal_->segments().sync();
  const auto run = journal_->segments().run();
  parts_.state.edit([&](State& state) {
    for (auto& [name, sink] : state.sinks) {
      LaneRecord& lane = sink.lane;
      const bool is_owed =
          run && lane.cursor && lane.epoch && !lane.can_be_rebuilt &&
          lane.stream_break == LaneRecord::Break::None && config_->find_sink(name) != nullptr &&
          run->from.after <= Cursor::at(*lane.cursor).after && *lane.cursor < run->through.boundary;
      if (!is_owed) continue;
      lane.former_cursor = lane.cursor;
      state.former_epoch = state.epoch;
    }
  });
}

void Starter::plan() {
  const Epoch before = epoch();
  PlanNews news;
  parts_.state.edit([&](State& state) { news = plan_start(facts(), state); });
  if (epoch() != before) {
    // Another history never reaches the old one's present.
    until_.reset();
    journal_.reset();
    ledger_.reset();
  }
  known_gap_.reset();
  move_dead_letters(*config_, news);
  parts_.state.save();
  announce(news);
}

void Starter::begin(Source& source) {
  const bool may_load = gap_ || config_->source.snapshot != SnapshotMode::Never;
  const std::shared_ptr<const StreamStart> start = source.begin_stream(may_load);
  parts_.state.edit([&](State& state) {
    enter_stream(start->checkpoint(), state);
    // A sink that has left the config has no backlog in a stream that is new.
    for (auto& [name, sink] : state.sinks) {
      if (std::ranges::count(lanes_, name, &SinkConfig::name) == 0) sink.lane.cursor.reset();
    }
  });
  parts_.state.save();
  parts_.board.hand_out(may_load ? start : nullptr, parts_.runner.now());
}

std::shared_ptr<Journal> Starter::open_journal(const Epoch& epoch, Lsn synced_below) const {
  const JournalConfig& journal = config_->journal;
  return std::make_shared<Journal>(parts_.files, Segments::Options{journal.dir / epoch.id, epoch,
                                                                   journal.max_size, synced_below});
}

void Starter::open_journals() {
  const State state = parts_.state.read([](const State& whole) {
    return State{
        .epoch = whole.epoch, .former_epoch = whole.former_epoch, .released = whole.released};
  });
  for (const std::string& name : parts_.files.list(config_->journal.dir)) {
    if (is_epoch_id(name) && name != state.epoch.id &&
        name != state.former_epoch.value_or(state.epoch).id)
      open_journal({0, name}, {})->segments().clear();
  }
  if (state.released) journal_ = open_journal(state.epoch, state.released->offset);
  if (!state.former_epoch || state.former_epoch == state.epoch || former_journal_) return;
  former_journal_ = open_journal(*state.former_epoch, {});
  former_journal_->restart_at(former_journal_->segments().run().value_or(Segments::Run{}).through);
}

void Starter::drop_former_journal_if_unused() {
  if (!former_journal_) return;
  const bool is_used = parts_.state.read([&](const State& state) {
    return std::ranges::any_of(state.sinks, [&](const auto& sink) {
      return sink.second.lane.former_cursor && config_->find_sink(sink.first) != nullptr;
    });
  });
  if (is_used) return;
  parts_.state.save();
  std::exchange(former_journal_, nullptr)->segments().clear();
}

void Starter::enrol_lanes() {
  using Role = LaneStanding::Role;
  parts_.state.read([&](const State& state) {
    if (!ledger_)
      ledger_ = std::make_shared<Ledger>(state.released.value_or(Checkpoint{}).offset, capture_);
    for (const auto& [name, lane] : ledger_->all()) {
      if (!state.sinks.contains(name)) ledger_->remove(name);
    }
    for (const auto& [name, sink] : state.sinks) {
      const LaneRecord& lane = sink.lane;
      const bool is_removed = std::ranges::count(lanes_, name, &SinkConfig::name) == 0;
      Role role = lane.can_be_rebuilt ? Role::Mirror : Role::Log;
      if (name == OutboxCleaner::kName) role = Role::Cleaner;
      ledger_->enrol(name, is_removed ? Role::RemovedLog : role, lane.cursor, lane.position);
      ledger_->update(name, [&](LaneStanding& standing) {
        standing.removed_at = lane.removed_at;
        if (is_removed && !lane.cursor) standing.durable.reset();
      });
    }
  });
}

void Starter::announce(const PlanNews& news) const {
  for (const std::string& warning : news.warnings) log::warning("{}", warning);
  parts_.monitor.note_drift(news.drifted);
}

std::shared_ptr<const Stage> Starter::restage(const std::shared_ptr<const Config>& config) {
  config_ = config;
  lanes_ = OutboxCleaner::with_cleaner(*config);
  record_cursors();
  PlanNews news;
  parts_.state.edit([&](State& state) { news = plan_lanes(facts(), state); });
  move_dead_letters(*config_, news);
  parts_.state.save();
  announce(news);
  return post_stage();
}

std::shared_ptr<const Stage> Starter::post_stage() {
  if (!journal_) open_journals();
  enrol_lanes();
  auto stage =
      std::make_shared<const Stage>(Stage{.config = config_,
                                          .lanes = lanes_,
                                          .survey = survey_,
                                          .epoch = epoch(),
                                          .generation = parts_.state.generation(),
                                          .journal = journal_,
                                          .ledger = ledger_,
                                          .former_journal = former_journal_,
                                          .begins_at = journal_->end().value_or(Cursor{}).boundary,
                                          .until = until_});
  parts_.monitor.follow(stage);
  parts_.board.post(stage);
  return stage;
}

// A reader that has gone back for one lane has yet to pass what the others hold.
void Starter::record_last_read(const ChangeReader& reader) {
  const auto latest = reader.last_read(journal_->end().value_or(Cursor{}).boundary);
  const Lsn recorded = parts_.state.read(
      [](const State& state) { return state.last_read.value_or(Checkpoint{}).offset; });
  if (latest && latest->offset > recorded)
    parts_.state.edit_progress([&](State& state) { state.last_read = latest; });
}

// The ledger is read under the state's lock, which a lane holds while it plans.
void Starter::record_cursors(const std::optional<Checkpoint>& released) {
  parts_.state.edit_progress([&](State& state) {
    if (released) state.released = released;
    for (const auto& [name, lane] : ledger_ ? ledger_->all() : Standings{}) {
      const auto sink = state.sinks.find(name);
      if (sink == state.sinks.end()) continue;
      sink->second.lane.cursor =
          lane.durable ? std::optional{lane.durable->boundary} : std::nullopt;
      sink->second.lane.position = lane.stored_position;
    }
  });
}

}  // namespace tidemark
