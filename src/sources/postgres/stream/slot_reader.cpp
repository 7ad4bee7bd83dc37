#include "sources/postgres/stream/slot_reader.h"

#include <thread>
#include <utility>

#include "os/log.h"
#include "pgwire/wire_reader.h"
#include "sources/postgres/catalog/table_list.h"
#include "sources/postgres/stream/replication_stream.h"

namespace tidemark::postgres {
namespace {

using namespace std::chrono_literals;

// The caller's receipts and timers are looked at after this many messages, at the latest.
constexpr int kMessagesPerTurn = 2048;
constexpr Duration kSlotMoveTimeout = 5s;
// The longest that an idle lane waits for another at a switch.
constexpr Duration kLongestUnevenWait = 1s;
constexpr Duration kTimeToFinishWindow = 5s;
// Each change costs a reconnect, and the kind of transaction that forced one tends to recur.
constexpr auto kEarlyTransactionsOffFor = 10min;

std::vector<SourceTable> tables_in_stream(const SourceSchema& schema) {
  std::vector<SourceTable> tables = schema.tables;
  for (const auto& gone : schema.gone) {
    if (gone.first.gone_at > Lsn{}) tables.push_back(gone.first);
  }
  return tables;
}

}  // namespace

Connection connect_for_stream(const PostgresSurvey& survey, std::stop_token stop) {
  Connection replication{survey.endpoint(), Connection::Mode::Replication, std::move(stop)};
  if (database_id(replication).started_at != survey.id.started_at)
    throw RetryError{"the source has restarted, or become another server"};
  return replication;
}

SlotReader::SlotReader(Setup setup, Connection replication)
    : setup_{std::move(setup)},
      source_{setup_.survey->config().source},
      types_{setup_.survey->schema().types},
      columns_{setup_.survey->schema().columns},
      lookups_{source_.endpoint, setup_.survey->schema().catalog, types_},
      watch_{{source_.endpoint, setup_.survey->schema().publication.name,
              setup_.survey->schema().publication_fingerprint,
              is_own_slot() ? setup_.survey->tables_changed() : nullptr,
              is_own_slot() ? &setup_.habits->testimony.horizon : nullptr},
             *setup_.request.wakeup} {
  columns_.save_to(setup_.request.notes);
  if (is_own_slot()) {
    key_guard_.emplace(*setup_.survey, setup_.request.key_notes, setup_.request.stop);
    witness_.emplace(Witness::Setup{*setup_.survey, setup_.habits->testimony, setup_.request.from,
                                    [this](Xid xid) { lookups_.require_visible(xid); }});
  }
  if (is_own_slot() && source_.catch_up)
    catch_up_.emplace(*setup_.survey, setup_.habits->catch_up_after, setup_.request.crash_point);
  if (is_own_slot() && is_standby(replication))
    timeline_teller_.emplace(connect_for_stream(*setup_.survey, {}));
  open_walsender(std::move(replication), setup_.request.from);
  if (is_own_slot()) {
    trail_.emplace(Bookmark::of(setup_.survey->kept_from.value_or(Checkpoint{})).evidence,
                   Bookmark::of(setup_.survey->last_read.value_or(Checkpoint{})).evidence,
                   std::max(released_, setup_.request.from));
  }
}

// An early transaction may have to be read again, which a temporary slot does not live to see.
ChangeStream::Options SlotReader::stream_options() const {
  return {setup_.slot, setup_.survey->schema().publication.name,
          is_own_slot() && source_.streaming && !setup_.habits->early_transactions_again_at};
}

void SlotReader::open_walsender(Connection replication, Lsn from) {
  use(std::make_unique<ReplicationStream>(std::move(replication), stream_options(), from),
      Mode::Walsender);
  // Only now that we hold the slot can nobody else move it.
  released_ = std::max(released_, require_unmoved_slot(lookups_.connection().get()));
  lookups_.connection().close();
  if (catch_up_) catch_up_->give_up_control();
  if (is_own_slot())
    log::info("streaming from slot {} at {}", setup_.slot, std::max(released_, from).text());
}

void SlotReader::reopen_walsender(Lsn from) {
  stream_.reset();
  wait_for_walsender_to_leave(lookups_.connection().get(), setup_.slot);
  open_walsender(connect_for_stream(*setup_.survey, setup_.request.stop), from);
}

void SlotReader::use(std::unique_ptr<ChangeStream> stream, Mode mode) {
  stream_ = std::move(stream);
  mode_ = mode;
  if (assembler_) last_commit_end_ = assembler_->last_commit_end();
  assembler_.reset();
  // A server that is busy decoding looks for our requests only every half of its own timeout.
  silence_limit_ =
      mode == Mode::Window
          ? stream_->sender_timeout()
          : source_.timeout.value_or(std::max<Duration>(1min, stream_->sender_timeout()));
  last_heard_ = Clock::now();
  next_status_ = {};
}

Lsn SlotReader::require_unmoved_slot(Connection& sql) const {
  const auto slot = find_slot(sql, setup_.slot);
  if (!slot && mode_ == Mode::Walsender)
    throw RetryError{"the connections to the source reached different servers"};
  const Lsn ours = std::max({setup_.request.released, released_, setup_.survey->upgraded_at()});
  if (!slot || slot->invalidated || slot->confirmed > ours) {
    throw GapError{
        fmt::format("someone else moved, dropped or invalidated slot {}, which stood at {}",
                    setup_.slot, ours.text())};
  }
  return slot->confirmed;
}

Relations::Options SlotReader::relation_options() {
  const Catalog& catalog = setup_.survey->schema().catalog;
  return {
      .follow_constraints = setup_.request.follows_constraints,
      .is_new = [this, &catalog](Oid oid) { return is_own_slot() && catalog.find(oid) == nullptr; },
      .is_wanted =
          [this, &catalog](const TableName& name, const std::vector<Oid>& lineage) {
            return asks_for(setup_.survey->config(), named_table(catalog, name, lineage));
          },
      .is_renamed =
          [&catalog](Oid oid, const TableName& name) {
            return catalog.lineage(oid).size() == 1 && catalog.at(oid).name != name;
          },
      .identify = columns_.is_active() ? std::bind_front(&SlotReader::identify, this)
                                       : decltype(Relations::Options::identify){},
      .witness = witness_ ? &*witness_ : nullptr};
}

std::optional<Lsn> SlotReader::identify(const Relations::Sighting& sighting, Table& shape) {
  const auto certain_after =
      columns_.identify_sent(sighting, shape, setup_.slot, [&]() -> Connection& {
        lookups_.require_visible(sighting.xid);
        return lookups_.connection().get();
      });
  if (is_own_slot() && columns_.outdates_shapes())
    throw TablesOutdated{fmt::format("the stream shows more of the past of {}", shape.name.text())};
  return certain_after;
}

ChangeReader::Input SlotReader::read(Batcher& out, const Conditions& conditions, Instant now) {
  require_current(out, conditions);
  out.keepalive(released_);
  const bool is_switching = mode_ == Mode::LeavingWalsender || mode_ == Mode::AfterWindow;
  Input input = Input::More;
  if (catch_up_ && is_in_window() && window_outcome_ == CatchUp::Outcome::Ended)
    catch_up_->build_ahead(window(), now);
  if (is_switching && !finish_switch(out.received(), conditions, now)) {
    input = Input::AwaitsRelease;
  } else if (conditions.has_room) {
    // In a backlog, a turn would seldom end between two transactions by itself.
    const bool may_switch =
        mode_ == Mode::Walsender && catch_up_ && catch_up_->is_due(conditions, now);
    input = take_messages(out, may_switch && out.in_transaction(), now);
    if (witness_ && !out.in_transaction()) witness_->pass(out.received(), [](Lsn) {});

    if (mode_ == Mode::Walsender) consider_switch(out, conditions, now);
  } else if (catch_up_) {
    catch_up_->note_no_room();
  }
  if (input != Input::Drained) last_heard_ = std::max(last_heard_, now);
  if (now - last_heard_ > silence_limit_)
    throw RetryError{
        fmt::format("PostgreSQL has been silent for {}", duration_text(silence_limit_))};
  if (now >= next_status_) send_status(now);
  lookups_.connection().close_if_old(now);
  return input;
}

// A transaction is finished if it can be, since a new reader would have to go through it again.
void SlotReader::require_current(Batcher& out, const Conditions& conditions) {
  watch_.rethrow();
  // After a failover, the old server may stay silent for a long time.
  if (const auto& health = conditions.health;
      health && health->asked > started_ && health->started_at != setup_.survey->id.started_at)
    throw RetryError{"the source has restarted, or become another server"};
  if (out.in_transaction() && conditions.has_room) return;
  if (key_guard_) key_guard_->tend(Clock::now());
  if (watch_.publication_changed()) require_complete();
  if (watch_.tables_changed()) throw TablesOutdated{"the tables have changed"};
}

void SlotReader::vouch_for(const Batch* batch, Lsn through) {
  if (key_guard_) key_guard_->vouch_for(batch, through);
}

void SlotReader::require_complete() {
  if (watch_.publication_changed() || watch_.publication_changed(lookups_.connection().get()))
    throw TablesOutdated{fmt::format("publication {} was changed", stream_options().publication)};
  if (!key_guard_) return;
  key_guard_->tend(Clock::now());
  if (!std::exchange(setup_.habits->has_settled_keys, true)) key_guard_->require_settled();
}

ChangeReader::Input SlotReader::take_messages(Batcher& out, bool stops_at_commit, Instant now) try {
  const SourceSchema& schema = setup_.survey->schema();
  if (!assembler_) {
    assembler_.emplace(Assembler::Options{.tables = tables_in_stream(schema),
                                          .spill = {source_.spill_dir, source_.spill_limit},
                                          .relations = relation_options(),
                                          .last_commit_end = last_commit_end_,
                                          .encoding = schema.encoding},
                       lookups_, out);
  }
  Assembler& assembler = *assembler_;
  const std::uint64_t batches = out.batches();
  for (int turn = 0; turn < kMessagesPerTurn && out.batches() == batches; ++turn) {
    if (stops_at_commit && !out.in_transaction()) break;
    if (assembler.unspilling()) {
      assembler.unspill_next(now);
      continue;
    }
    const auto frame = stream_->read();
    if (!frame && !stream_->exhausted()) return Input::Drained;
    last_heard_ = now;
    if (!frame) {
      if (out.in_transaction()) throw ProtocolError{"a window ends inside a transaction"};
      mode_ = Mode::AfterWindow;
      window_ended_ = now;
      return Input::AwaitsRelease;
    }
    if (const auto* const data = std::get_if<XLogData>(&*frame)) {
      heard_ = std::max(heard_, data->start);
      pacer_.on_message(data->sent);
      assembler.take(data->payload, data->start, now);
      if (trail_) trail_->see(data->payload);
    } else {
      on_keepalive(std::get<Keepalive>(*frame), out);
    }
  }
  return Input::More;
} catch (const RereadWithoutStreaming& reason) {
  log::info("{}; reading it again", reason.what());
  if (mode_ == Mode::Window) {
    window_outcome_ = CatchUp::Outcome::ToBeReread;
    mode_ = Mode::AfterWindow;
    return Input::AwaitsRelease;
  }
  turn_early_transactions_off(out.received());
  return Input::More;
}

void SlotReader::on_keepalive(const Keepalive& keepalive, Batcher& out) {
  // Past a large transaction's start, the server would keep it on its own disk instead of streaming
  // it.
  if (mode_ == Mode::Window && assembler_ && assembler_->unfinished() > window().bytes_read() / 2) {
    window_outcome_ = CatchUp::Outcome::InVain;
    return;
  }
  heard_ = std::max(heard_, keepalive.position);
  out.keepalive(keepalive.position);
  if (keepalive.reply_requested) next_status_ = {};
}

void SlotReader::turn_early_transactions_off(Lsn from) {
  log::info("turning streaming off for {}", duration_text(kEarlyTransactionsOffFor));
  setup_.habits->early_transactions_again_at = Clock::now() + kEarlyTransactionsOffFor;
  setup_.habits->early_transactions_again_beyond = flushed_wal_end(lookups_.connection().get());
  reopen_walsender(from);
}

void SlotReader::consider_switch(Batcher& out, const Conditions& conditions, Instant now) {
  if (!is_own_slot() || out.in_transaction() || !assembler_) return;
  Habits& habits = *setup_.habits;
  if (now >= habits.early_transactions_again_at.value_or(Instant::max()) &&
      out.received() >= habits.early_transactions_again_beyond) {
    habits.early_transactions_again_at.reset();
    reopen_walsender(out.received());
  } else if (catch_up_ && catch_up_->may_read_again(assembler_->unfinished()) &&
             catch_up_->take_control_if_worthwhile(out.received(), conditions, now)) {
    mode_ = Mode::LeavingWalsender;
  }
}

bool SlotReader::finish_switch(Lsn received, const Conditions& conditions, Instant now) {
  ensure(catch_up_.has_value(), "only a reader that catches up switches");
  uneven_since_ = conditions.lanes_are_uneven ? earlier(uneven_since_, now) : std::nullopt;
  const bool is_released = released_ >= received;
  if (!is_released && now - uneven_since_.value_or(now) < kLongestUnevenWait) return false;
  if (!conditions.has_room && is_released) return false;
  uneven_since_.reset();
  if (!is_released) catch_up_->rest("a sink is behind the others");
  if (mode_ == Mode::LeavingWalsender && !is_released) {
    catch_up_->give_up_control();
    mode_ = Mode::Walsender;
    return true;
  }
  await_release();
  bool goes_on = is_released;
  if (mode_ == Mode::LeavingWalsender) {
    stream_.reset();
    setup_.request.crash_point.pass(CrashPoint::Step::EnteringCatchUp, 1);
  } else {
    const auto outcome = std::exchange(window_outcome_, CatchUp::Outcome::Ended);
    goes_on = catch_up_->end_window(window(), outcome, released_, conditions) && goes_on;
    stream_.reset();
    // At the server's own setting, that transaction may not be sent early at all.
    if (outcome == CatchUp::Outcome::ToBeReread && !catch_up_->try_larger_pieces()) {
      turn_early_transactions_off(received);
      return true;
    }
    catch_up_->free_wal(released_, conditions);
  }
  require_unmoved_slot(catch_up_->control());
  auto next = goes_on ? catch_up_->next_window(released_, stream_options(), conditions) : nullptr;
  if (next) {
    use(std::move(next), Mode::Window);
    return true;
  }
  setup_.request.crash_point.pass(CrashPoint::Step::LeavingCatchUp, 1);
  reopen_walsender(received);
  return true;
}

Runner::Turn SlotReader::next_turn(Input input, const Conditions& conditions, Instant now) {
  if (input == Input::More && conditions.has_room) return {now};
  if (const auto pause = input == Input::Drained ? pacer_.on_drained() : std::nullopt) {
    // A wakeup must not cut this short.
    std::this_thread::sleep_for(*pause);
    return {now};
  }
  // Far behind, the server can be silent for a long time.
  const bool may_switch = catch_up_ && heard_ < setup_.survey->end;
  if (mode_ == Mode::LeavingWalsender && input != Input::AwaitsRelease) return {now};
  return {std::min(now + (may_switch || mode_ != Mode::Walsender ? 20ms : 500ms), next_status_),
          input == Input::Drained ? stream_->socket() : -1};
}

// Only a timed update asks for a reply: asking in answer to a request would never end.
void SlotReader::send_status(Instant now) {
  stream_->send({.received = std::max(heard_, released_),
                 .flushed = released_,
                 .request_reply = next_status_ != Instant{}});
  next_status_ = now + std::min(status_interval(stream_->sender_timeout()), silence_limit_ / 3);
}

// Each release between windows has the server decode again, so the lanes get time to finish first.
bool SlotReader::takes_release() const {
  return mode_ != Mode::Window &&
         (mode_ != Mode::AfterWindow || Clock::now() >= window_ended_ + kTimeToFinishWindow);
}

Checkpoint SlotReader::checkpoint_at(Lsn offset) {
  if (catch_up_ && is_in_window()) require_unmoved_slot(catch_up_->control());
  // The walsender's one connection shows that history is unbroken.
  const std::uint32_t timeline =
      timeline_teller_ ? read_timeline(*timeline_teller_).id : setup_.survey->stream().timeline.id;
  return Bookmark{timeline, trail_ ? trail_->below(offset) : std::nullopt}.at(offset);
}

void SlotReader::release(const Checkpoint& checkpoint, Instant now) {
  if (is_in_window()) setup_.request.crash_point.pass(CrashPoint::Step::BeforeAdvance, 1);
  released_ = std::max(released_, checkpoint.offset);
  next_status_ = {};
  send_status(now);
}

std::optional<Checkpoint> SlotReader::last_read(Lsn announced) const {
  if (!trail_) return std::nullopt;
  const Evidence evidence = trail_->latest(announced);
  return Bookmark{setup_.survey->stream().timeline.id, evidence}.at(evidence.quiet_until);
}

// Nothing acknowledges a status update, and one sent just before closing is usually lost.
void SlotReader::await_release() {
  const Instant deadline = Clock::now() + kSlotMoveTimeout;
  for (Duration pause = 1ms;; pause = std::min<Duration>(pause * 2, 100ms)) {
    const auto slot = find_slot(lookups_.connection().get(), setup_.slot);
    if (slot && slot->confirmed >= released_) return;
    if (Clock::now() >= deadline) {
      throw RetryError{fmt::format("slot {} did not move to {} within {}", setup_.slot,
                                   released_.text(), duration_text(kSlotMoveTimeout))};
    }
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace tidemark::postgres
