#include "pipeline/backfill/backfiller.h"

#include <algorithm>

#include "os/log.h"
#include "os/process.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;
using Kind = BackfillRequest::Kind;
using Step = Backfill::Step;

constexpr std::size_t kTouchMemory = 4 * kMiB;
// So that the stream's own batches never wait behind more.
constexpr BatchId kMostChunksUnaccepted = 2;

}  // namespace

Backfiller::Backfiller(Surroundings surroundings) : in_{std::move(surroundings)} {
  std::vector<BackfillJob> found;
  for (std::size_t sink = 0; sink < in_.facts.sinks.size(); ++sink) {
    for (const TableId table : in_.facts.sinks[sink].tables) {
      const TableRecord& record = record_of(sink, table);
      last_mark_ = std::max(last_mark_, record.mark.value_or(Position{}));
      if (!record.backfill) continue;
      auto job = std::ranges::find_if(found, [&](const BackfillJob& other) {
        return other.table == table && other.progress == record.backfill;
      });
      if (job == found.end()) job = found.insert(job, {table, {}, *record.backfill});
      job->sinks.push_back(sink);
    }
  }
  std::set<std::string> ids;
  for (const BackfillJob& job : found) ids.insert(job.progress.id);
  in_.control.loads_are_done(ids);
  for (BackfillJob& job : found) enqueue(std::move(job));
}

TableRecord& Backfiller::record_of(std::size_t sink, TableId table) const {
  return table_record(in_.state, in_.facts, sink, table);
}

void Backfiller::enqueue(BackfillJob job) {
  for (const std::size_t sink : job.sinks) {
    record_of(sink, job.table).backfill = job.progress;
    in_.fanout.send_whole_rows(sink, job.table, true);
  }
  in_.control.update(job.progress.id, {.phase = "waiting for another backfill"});
  jobs_.push_back(std::move(job));
}

void Backfiller::observe(const Batch& batch) {
  if (order_) order_->observe(batch);
}

void Backfiller::start_reading() {
  const BackfillJob& job = jobs_.front();
  const Document* const document = document_of(in_.schema, job.table);
  reader_.reset();
  held_.reset();
  order_ = std::make_unique<ChunkOrder>(document == nullptr ? job.table : document->root->id,
                                        kTouchMemory);
  reader_ = std::make_unique<ChunkReader>(in_.config, in_.schema, job, in_.fanout.mailbox(),
                                          in_.tables_changed);
}

void Backfiller::offer_chunks(Batcher& batcher) {
  while (reader_ && !order_->overflowed() && in_.fanout.mailbox().has_room()) {
    if (!held_) {
      held_ = reader_->take();
      if (!held_) return;
      if (held_->reading) order_->forget_shown(held_->reading->snapshot);
    }
    const bool sinks_are_behind =
        sent_.size() >= kMostChunksUnaccepted &&
        sent_[sent_.size() - kMostChunksUnaccepted].batch > in_.fanout.ledger().accepted_through();
    if (sinks_are_behind || !stream_has_passed(*held_, batcher.received())) return;
    batcher.flush();
    if (order_->overflowed()) return;
    send(std::move(*held_), batcher.received());
    held_.reset();
  }
}

bool Backfiller::stream_has_passed(const BackfillChunk& chunk, Lsn received) {
  if (!chunk.reading || chunk.reading->horizon <= std::max(received, passed_horizon_)) return true;
  const ChunkReader::Status source = reader_->status();
  if (source.settled_at < chunk.read_at || received < source.settled_position) return false;
  passed_horizon_ = chunk.reading->horizon;
  return true;
}

void Backfiller::send(BackfillChunk chunk, Lsn at) {
  BackfillJob& job = jobs_.front();
  const Table& shape = *in_.schema.tables[job.table].shape;
  if (chunk.progress.has_truncated && !job.progress.has_truncated) {
    // From its first delete on the copy is incomplete, though the step is not done until it is
    // durable.
    for (const std::size_t sink : job.sinks) {
      if (auto& stored = record_of(sink, job.table).backfill) stored->has_truncated = true;
    }
    in_.save_state();
  }
  std::unique_ptr<Batch> rows = std::move(chunk.rows);
  if (chunk.reading)
    rows = order_->without_overtaken(std::move(rows), chunk.reading->snapshot,
                                     source_key_of(in_.schema, job.table));
  rows->place_at(at);
  last_mark_ = {std::max(last_mark_.commit_lsn, at), last_mark_.step + 1};
  rows->add_mark(shape, last_mark_);
  const BatchId id = in_.fanout.ledger().track(std::nullopt);
  // The mark says what a sink should hold, so it counts only for those that get it.
  const bool is_for_all = chunk.sinks == job.sinks;
  sent_.push_back({id, at, is_for_all ? last_mark_ : Position{}, chunk.progress, chunk.unswept});
  job.progress = std::move(chunk.progress);
  in_.fanout.submit(id, std::move(rows), chunk.sinks);
}

void Backfiller::tend(Instant now, bool is_ending) {
  record_durable(now, is_ending);
  if (is_ending) return;
  if (reader_ && sent_.empty() && !held_) reader_->taken_are_durable();
  in_.control.serve([this](const BackfillRequest& request) { return serve(request); });
  if (jobs_.empty()) return;
  if (!reader_) {
    const BackfillJob& job = jobs_.front();
    log::info("{} backfill of {}", job.progress.step == Step::Start ? "starting a" : "resuming the",
              in_.facts.tables[job.table].name.text());
    next_log_ = now + 5s;
  }
  if (!reader_ || (order_->overflowed() && jobs_.front().progress.step != Step::Done))
    start_reading();
  report(now);
}

void Backfiller::record_durable(Instant now, bool at_once) {
  for (; !sent_.empty() && sent_.front().batch <= in_.fanout.ledger().delivered_through();
       sent_.pop_front()) {
    const Sent& chunk = sent_.front();
    const BackfillJob& job = jobs_.front();
    for (const std::size_t sink : job.sinks) {
      TableRecord& record = record_of(sink, job.table);
      record.backfill = chunk.progress;
      record.settled_below = std::max(record.settled_below, chunk.at);
      record.mend_below = std::max(record.mend_below, chunk.at);
      if (chunk.mark != Position{}) record.mark = chunk.mark;
      if (chunk.progress.step != Step::Done || !chunk.progress.is_whole()) continue;
      record.loaded_at = chunk.at;
      if (chunk.progress.removal == Backfill::Removal::None ||
          (record.drift_left_rows && chunk.unswept.contains(sink)))
        continue;
      record.drift.clear();
      record.drift_left_rows = false;
    }
    in_.retry.progress();
    unsaved_ = true;
    if (chunk.progress.step != Step::Done) continue;
    log::info("backfilled {} rows of {}", chunk.progress.rows,
              in_.facts.tables[job.table].name.text());
    end(0, std::nullopt);
    return;
  }
  if (!unsaved_ || (now < next_save_ && !at_once)) return;
  in_.save_state();
  unsaved_ = false;
  // The stream waits for a save, and every offer saves this too.
  next_save_ = now + std::max<Duration>(500ms, 100 * (Clock::now() - now));
}

void Backfiller::end(std::size_t index, std::optional<std::string> failure) {
  if (index == 0) {
    reader_.reset();
    order_.reset();
    held_.reset();
    sent_.clear();
    in_.fanout.note_load(std::nullopt);
  }
  const BackfillJob job = std::move(jobs_[index]);
  jobs_.erase(jobs_.begin() + static_cast<std::ptrdiff_t>(index));
  for (const std::size_t sink : job.sinks) {
    record_of(sink, job.table).backfill.reset();
    in_.fanout.send_whole_rows(sink, job.table, false);
  }
  in_.save_state();
  if (!job.progress.keys_file.empty()) remove_file(in_.config.state_dir / job.progress.keys_file);
  in_.control.update(job.progress.id,
                     {.rows = job.progress.rows, .ended = true, .failure = std::move(failure)});
  if (jobs_.empty() && !needs_new_session_) in_.control.loads_are_done({});
  // The stream may have been going on only for this.
  in_.fanout.mailbox().wakeup().notify();
}

void Backfiller::report(Instant now) {
  const BackfillJob& job = jobs_.front();
  const ChunkReader::Status source = reader_->status();
  const std::string table = in_.facts.tables[job.table].name.text();
  try {
    if (source.failure) std::rethrow_exception(source.failure);
  } catch (const StopError& error) {
    if (job.progress.must_finish()) throw;
    log::warning("the backfill of {} has failed: {}", table, error.what());
    end(0, std::string{error.cause()});
    return;
  }
  BackfillStatus status{.phase = job.progress.step == Step::Sweep
                                     ? "looking for rows that the source lacks"
                                     : "reading",
                        .rows = job.progress.rows,
                        .estimated_rows = job.progress.is_whole() ? source.estimated_rows : 0};
  if (source.writers_awaited > 0)
    status.phase = fmt::format("waiting for {} open transactions", source.writers_awaited);
  if (now >= next_log_) {
    log::info("backfill of {}: {}", table, status.text());
    next_log_ = now + 10s;
  }
  in_.fanout.note_load(
      LoadFigures{in_.facts.tables[job.table].name, status.fraction(), status.rows});
  in_.control.update(job.progress.id, std::move(status));
}

std::string Backfiller::serve(const BackfillRequest& request) {
  BackfillJob job = job_for(request);
  const std::string table = request.table.text();
  if (request.kind == Kind::Cancel) {
    cancel(job);
    return {};
  }
  for (const std::size_t sink : job.sinks) {
    const SinkFacts& facts = in_.facts.sinks[sink];
    if (record_of(sink, job.table).backfill) {
      throw StopError{fmt::format("{} is already being backfilled into sink {}", table, facts.name),
                      "wait for that, or end it with --cancel"};
    }
    if (request.kind == Kind::Read && !facts.keyed_tables.contains(job.table)) {
      throw StopError{fmt::format("{} cannot be backfilled into sink {}: it has no key there, or "
                                  "is an outbox, or not all its operations are sent",
                                  table, facts.name),
                      "give it a primary key, or choose another sink with --sink"};
    }
  }
  const std::string id = job.progress.id;
  if (request.kind == Kind::Reload) {
    for (const std::size_t sink : job.sinks) record_of(sink, job.table).load_due = true;
    in_.control.awaits_loads(id);
    needs_new_session_ = true;
  } else {
    enqueue(std::move(job));
  }
  in_.save_state();
  return id;
}

BackfillJob Backfiller::job_for(const BackfillRequest& request) const {
  const auto table = std::ranges::find(in_.facts.tables, request.table, &TableFacts::name);
  BackfillJob job{.table = static_cast<TableId>(table - in_.facts.tables.begin()),
                  .progress = {.id = random_id(),
                               .condition = request.condition,
                               .keys_file = request.keys_file,
                               .rate = request.rate}};
  if (job.progress.is_whole()) job.progress.removal = Backfill::Removal::InMirrors;
  for (std::size_t sink = 0; sink < in_.facts.sinks.size(); ++sink) {
    const SinkFacts& facts = in_.facts.sinks[sink];
    if ((request.sink.empty() || request.sink == facts.name) &&
        std::ranges::count(facts.tables, job.table) > 0)
      job.sinks.push_back(sink);
  }
  if (!job.sinks.empty()) return job;
  throw StopError{fmt::format("the running pipeline sends no table {}{}", request.table.text(),
                              request.sink.empty() ? "" : " to a sink named " + request.sink),
                  "correct the name, or add it to the config and restart"};
}

void Backfiller::cancel(const BackfillJob& wanted) {
  const auto job = std::ranges::find_if(jobs_, [&](const BackfillJob& other) {
    return other.table == wanted.table &&
           std::ranges::find_first_of(other.sinks, wanted.sinks) != other.sinks.end();
  });
  const std::string table = in_.facts.tables[wanted.table].name.text();
  if (job == jobs_.end())
    throw StopError{fmt::format("{} is not being backfilled", table), "none is needed"};
  if (job->progress.must_finish()) {
    throw StopError{fmt::format("a copy of {} would be left wrong without this backfill", table),
                    "let it finish, or take the table out of the config"};
  }
  log::info("the backfill of {} is cancelled", table);
  end(static_cast<std::size_t>(job - jobs_.begin()), "it was cancelled");
}

}  // namespace tidemark
