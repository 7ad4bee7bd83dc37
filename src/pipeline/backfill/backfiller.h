#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "core/batcher.h"
#include "copy/chunk_order.h"
#include "pipeline/backfill/chunk_reader.h"
#include "engine/control.h"
#include "pipeline/fanout.h"
#include "engine/plan/start_plan.h"

namespace tidemark {

// Runs the backfills that the state lists, one at a time, on the streaming thread. It slips their
// chunks in between the stream's transactions, as ChunkOrder explains.
//
// A chunk is a batch like any other, so when it is durable, so is the stream before it. Only then
// does the job's cursor move, together with a note that this part of the stream must not be
// replayed over the chunk.
class Backfiller {
 public:
  struct Surroundings {
    const Config& config;
    const SourceSchema& schema;
    const StartFacts& facts;
    State& state;
    std::function<void()> save_state;
    Control& control;
    Fanout& fanout;
    RetryPolicy& retry;
    const TableChangeCheck& tables_changed;
  };

  explicit Backfiller(Surroundings surroundings);

  // Every batch of the stream, before the sinks get it.
  void observe(const Batch& batch);
  // Call between transactions, as often as is cheap.
  void offer_chunks(Batcher& batcher);
  // Records what has become durable, and unless the stream is ending, serves requests and starts
  // jobs.
  void tend(Instant now, bool is_ending);

  [[nodiscard]] bool busy() const { return !jobs_.empty(); }
  // A full load has been asked for, which takes a new session.
  [[nodiscard]] bool needs_new_session() const { return needs_new_session_; }

 private:
  struct Sent {
    BatchId batch;
    Lsn at;
    Position mark;
    Backfill progress;
    std::set<std::size_t> unswept;
  };

  std::string serve(const BackfillRequest& request);
  [[nodiscard]] BackfillJob job_for(const BackfillRequest& request) const;
  void cancel(const BackfillJob& wanted);
  void enqueue(BackfillJob job);
  void start_reading();
  [[nodiscard]] bool stream_has_passed(const BackfillChunk& chunk, Lsn received);
  void send(BackfillChunk chunk, Lsn at);
  void record_durable(Instant now, bool at_once);
  void end(std::size_t index, std::optional<std::string> failure);
  void report(Instant now);
  [[nodiscard]] TableRecord& record_of(std::size_t sink, TableId table) const;

  Surroundings in_;
  // The first is under way. Its progress is that of the last chunk sent.
  std::deque<BackfillJob> jobs_;
  std::unique_ptr<ChunkOrder> order_;
  std::unique_ptr<ChunkReader> reader_;
  std::optional<BackfillChunk> held_;
  std::deque<Sent> sent_;
  Position last_mark_;
  // The stream has passed every commit below this, whatever its own position says.
  Lsn passed_horizon_;
  bool unsaved_ = false;
  bool needs_new_session_ = false;
  Instant next_save_;
  Instant next_log_;
};

}  // namespace tidemark
