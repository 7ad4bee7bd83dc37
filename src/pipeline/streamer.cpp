#include "pipeline/streamer.h"

#include <thread>
#include <utility>

#include "os/log.h"
#include "pipeline/backfill/backfiller.h"
#include "sources/postgres/catalog/table_list.h"
#include "sources/postgres/slot.h"
#include "pgwire/wire_reader.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;
using Step = CrashPoint::Step;

// Receipts and timers are looked at after this many messages, at the latest.
constexpr int kMessagesPerTurn = 2048;

constexpr Duration kSlotMoveTimeout = 5s;

// A sink that hides a replay cannot finish anything before the replay ends.
std::optional<Lsn> stopping_point(std::optional<Lsn> until, std::optional<Lsn> replay_horizon) {
  if (!until || !replay_horizon) return until;
  return std::max(*until, Lsn{replay_horizon->offset() + 1});
}

}  // namespace

Streamer::Streamer(postgres::ChangeStream& stream, Options options, Surroundings surroundings)
    : options_{std::move(options)},
      in_{surroundings},
      lookups_{in_.config.source.endpoint, in_.schema.catalog, in_.schema.types},
      stream_{stream},
      // A server that is busy decoding looks for our requests only every half of its own timeout.
      silence_limit_{options_.is_window ? stream_.sender_timeout()
                                        : in_.config.source.timeout.value_or(
                                              std::max<Duration>(1min, stream_.sender_timeout()))},
      started_at_{claim_slot()},
      wal_end_at_start_{postgres::flushed_wal_end(lookups_.connection().get())},
      reporter_{stream_, started_at_,
                std::min(postgres::status_interval(stream_.sender_timeout()), silence_limit_ / 3),
                options_.record,
                options_.is_window ? Reporter::Pace{.waits_for_end = true} : options_.pace},
      batcher_{in_.config.batch, in_.fanout.ledger(),
               [this](BatchId id, std::unique_ptr<Batch> batch) {
                 if (in_.backfiller != nullptr) in_.backfiller->observe(*batch);
                 in_.fanout.submit(id, std::move(batch));
               }},
      assembler_{{.tables = in_.schema.tables,
                  .spill = {in_.config.source.spill_dir, in_.config.source.spill_limit},

                  .relations = relation_options(),
                  .last_commit_end =
                      options_.last_commit_end != nullptr ? *options_.last_commit_end : Lsn{},
                  .encoding = in_.schema.encoding},
                 lookups_,
                 batcher_},
      batches_without_changes_{in_.fanout.ledger().last_tracked()} {
  lookups_.connection().close();
  batcher_.keepalive(started_at_);
}

postgres::Relations::Options Streamer::relation_options() {
  return {.follow_constraints = in_.fanout.any_sink(&SinkCapabilities::reads_constraints),
          .is_new =
              [this](Oid oid) {
                return options_.ends_when_outdated && in_.schema.catalog.find(oid) == nullptr;
              },
          .is_wanted =
              [this](const TableName& name, const std::vector<Oid>& lineage) {
                return asks_for(in_.config, named_table(in_.schema.catalog, name, lineage));
              },
          .identify = in_.schema.columns.is_active()
                          ? std::bind_front(&Streamer::identify, this)
                          : decltype(postgres::Relations::Options::identify){}};
}

std::optional<Lsn> Streamer::identify(const postgres::Relations::Sighting& sighting, Table& shape) {
  const auto certain_after = in_.schema.columns.identify_sent(
      sighting, shape, options_.slot, [&]() -> postgres::Connection& {
        lookups_.require_visible(sighting.xid);
        return lookups_.connection().get();
      });
  if (options_.ends_when_outdated && in_.schema.columns.outdates_shapes())
    throw postgres::TablesOutdated{
        fmt::format("the stream shows more of the past of {}", shape.name.text())};
  return certain_after;
}

// Only now that we hold the slot can nobody else move it.
Lsn Streamer::claim_slot() {
  const auto slot = postgres::find_slot(lookups_.connection().get(), options_.slot);
  if (!slot) throw RetryError{"the connections to the source reached different servers"};
  if (slot->confirmed > options_.offered) {
    throw GapError{fmt::format("someone else moved slot {} from {} to {}", options_.slot,
                               options_.offered.text(), slot->confirmed.text())};
  }
  return slot->confirmed;
}

StreamEnd Streamer::run() {
  if (!options_.quiet && !options_.is_window)
    log::info("streaming from slot {} at {}", options_.slot, started_at_.text());
  const std::stop_callback wake_on_stop{options_.stop,
                                        [this] { in_.fanout.mailbox().wakeup().notify(); }};
  while (true) {
    const Instant now = Clock::now();
    assembler_.stop_before(stopping_point(until(), in_.fanout.replay_horizon()));
    const Input input = read(now);
    check_for_end(input, now);
    if (done_reading()) {
      batcher_.flush();
    } else if (input != Input::More && in_.fanout.idle()) {
      batcher_.offer(now);
    }
    in_.fanout.note_stream(batcher_, reporter_.confirmed());
    in_.fanout.collect(now);
    if (in_.backfiller != nullptr) in_.backfiller->tend(now, ending_.has_value());
    if (done_reading() && batcher_.all_delivered()) return finish();
    report(now);
    check_server(input, now);
    lookups_.connection().close_if_old(now);
    wait(input);
  }
}

Streamer::Input Streamer::read(Instant now) try {
  for (int turn = 0; turn < kMessagesPerTurn; ++turn) {
    end_replay_if_due();
    if (assembler_.stopped() || done_reading()) return Input::Paused;
    if (!in_.fanout.mailbox().has_room()) return Input::Paused;
    if (in_.backfiller != nullptr && !batcher_.in_transaction())
      in_.backfiller->offer_chunks(batcher_);
    if (assembler_.replaying()) {
      assembler_.replay_next(now);
      continue;
    }
    const auto frame = stream_.read();
    if (!frame) return stream_.exhausted() ? Input::Paused : Input::Drained;
    last_heard_ = now;
    if (const auto* const data = std::get_if<postgres::XLogData>(&*frame)) {
      reporter_.heard(data->start);
      pacer_.on_message(data->sent);
      assembler_.take(data->payload, data->start, now);
    } else {
      on_keepalive(std::get<postgres::Keepalive>(*frame));
    }
  }
  return Input::More;
} catch (const postgres::RereadWithoutStreaming& reason) {
  log::info("{}; reading it again", reason.what());
  // Nothing more can be read here, so a replay that is not over cannot be drained.
  if (in_.fanout.replay_horizon()) throw;
  ending_ = ending_.value_or(StreamEnd::NeedsStreamingOff);
  return Input::Paused;
}

// A backfill cannot end unless the stream goes on.
std::optional<Lsn> Streamer::until() const {
  return in_.backfiller != nullptr && in_.backfiller->busy() ? std::nullopt : options_.until;
}

// A transaction or a replay that has begun is finished, so that a restart repeats no part of it.
bool Streamer::done_reading() const {
  return ending_ && !batcher_.in_transaction() && !in_.fanout.replay_horizon();
}

void Streamer::end_replay_if_due() {
  const auto horizon = in_.fanout.replay_horizon();
  if (!horizon || batcher_.in_transaction()) return;
  if (batcher_.received() <= *horizon && !assembler_.stopped()) return;
  batcher_.flush();
  in_.fanout.end_replay();
  ++batches_without_changes_;
}

void Streamer::on_keepalive(const postgres::Keepalive& keepalive) {
  // Past a large transaction's start, the server would keep it on its own disk instead of streaming
  // it.
  if (options_.is_window && assembler_.unfinished() > options_.most_unfinished) return;

  reporter_.heard(keepalive.position);
  batcher_.keepalive(keepalive.position);
  if (keepalive.reply_requested) reporter_.hurry();
  // An idle database offers nothing new to confirm, and having caught up with it is as good.
  if (keepalive.position >= wal_end_at_start_ && batcher_.all_delivered()) in_.retry.progress();
}

void Streamer::check_for_end(Input input, Instant now) {
  if (options_.stop.stop_requested() && !stop_deadline_) {
    log::info("stopping: delivering what has been received");
    stop_deadline_ = now + in_.config.shutdown_timeout;
    ending_ = StreamEnd::Done;
  }
  if (stop_deadline_ && now > *stop_deadline_) {
    throw GaveUp{fmt::format("could not finish delivering within shutdown_timeout ({})",
                             duration_text(in_.config.shutdown_timeout))};
  }
  if (ending_) return;
  if (assembler_.stopped() || (until() && batcher_.received() >= until())) {
    ending_ = StreamEnd::Done;
  } else if (in_.watch.publication_changed()) {
    ending_ = StreamEnd::PublicationChanged;
  } else if (in_.watch.tables_changed() ||
             (in_.backfiller != nullptr && in_.backfiller->needs_new_session())) {
    ending_ = StreamEnd::TablesChanged;
  } else if (options_.stream_again_at && now >= *options_.stream_again_at &&
             batcher_.received() >= wal_end_at_start_) {
    ending_ = StreamEnd::MayStreamAgain;
  } else if (is_switch_due(input, now)) {
    ending_ = StreamEnd::Switching;
  }
}

// A sink that hides a replay may need more WAL than a window holds before anything is durable.
bool Streamer::is_switch_due(Input input, Instant now) const {
  if (stream_.exhausted() && batcher_.in_transaction())
    throw postgres::ProtocolError{"a window ends inside a transaction"};
  if (stream_.exhausted()) return true;
  return options_.should_switch && !in_.fanout.replay_horizon() &&
         assembler_.unfinished() <= options_.most_unfinished &&
         options_.should_switch({now, batcher_.received(), input == Input::Paused});
}

void Streamer::check_server(Input input, Instant now) {
  if (input != Input::Drained) last_heard_ = now;
  if (now - last_heard_ > silence_limit_) {
    throw RetryError{
        fmt::format("PostgreSQL has been silent for {}", duration_text(silence_limit_))};
  }
}

void Streamer::report(Instant now) {
  const BatchId through = in_.fanout.ledger().delivered_through();
  const std::uint64_t delivered = through - std::min(through, batches_without_changes_);
  options_.crash_point.pass(Step::AfterDurable, delivered);
  reporter_.delivered(through);
  if (!reporter_.report(batcher_.confirmable(), now)) return;
  in_.retry.progress();
  if (options_.crash_point.due(Step::AfterAck, delivered)) {
    wait_for_slot_to_move();
    options_.crash_point.pass(Step::AfterAck, delivered);
  }
}

void Streamer::wait(Input input) {
  if (input == Input::More) return;
  if (const auto pause = input == Input::Drained ? pacer_.on_drained() : std::nullopt) {
    std::this_thread::sleep_for(*pause);
    return;
  }
  const Instant now = Clock::now();
  // Far behind, the server can be silent for a long time.
  const bool may_switch = options_.should_switch && batcher_.received() < wal_end_at_start_;
  Instant until =
      std::min(now + (may_switch ? 20ms : 500ms), reporter_.next_due(batcher_.confirmable()));
  if (in_.fanout.idle()) until = std::min(until, batcher_.deadline().value_or(until));
  in_.fanout.mailbox().wakeup().wait(until - now, input == Input::Drained ? stream_.socket() : -1);
}

StreamEnd Streamer::finish() {
  reporter_.drop_pace();
  reporter_.hurry();
  report(Clock::now());
  wait_for_slot_to_move();
  if (options_.last_commit_end != nullptr) *options_.last_commit_end = assembler_.last_commit_end();
  const StreamEnd end = ending_.value_or(StreamEnd::Done);
  // Without its publication the server may send nothing, which is not the same as being done.
  if (end == StreamEnd::Done && !stop_deadline_ &&
      in_.watch.publication_changed(lookups_.connection().get())) {
    return StreamEnd::PublicationChanged;
  }
  if (end == StreamEnd::Done && !options_.quiet)
    log::info("stopped; confirmed {}", reporter_.confirmed().text());
  return end;
}

// Nothing acknowledges a status update, and one sent just before closing is usually lost.
void Streamer::wait_for_slot_to_move() {
  const Instant deadline = Clock::now() + kSlotMoveTimeout;
  for (Duration pause = 1ms;; pause = std::min<Duration>(pause * 2, 100ms)) {
    const auto slot = postgres::find_slot(lookups_.connection().get(), options_.slot);
    if (slot && slot->confirmed >= reporter_.confirmed()) return;
    if (Clock::now() >= deadline) {
      throw RetryError{fmt::format("slot {} did not move to {} within {}", options_.slot,
                                   reporter_.confirmed().text(), duration_text(kSlotMoveTimeout))};
    }
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace tidemark
