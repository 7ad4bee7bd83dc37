#include "pipeline/loader.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "core/packed_row.h"
#include "os/log.h"
#include "os/spool.h"
#include "sources/postgres/read/chunk_rows.h"
#include "copy/load_progress.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kFewTables = 100;
constexpr Duration kStuckAfter = 200ms;
// For each worker. Only out-of-line values make a chunk larger, and then SourceWatch gives way to
// whoever needs the lock.
constexpr std::uint64_t kMostSpooled = 256 * kMiB;

// Stops and joins the threads however the load ends.
class Crew {
 public:
  explicit Crew(std::stop_source cancel) : cancel_{std::move(cancel)} {}
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() { cancel_.request_stop(); }

  void add(Mailbox& mailbox, std::function<void()> work) {
    threads_.emplace_back([&mailbox, work = std::move(work)] {
      try {
        work();
      } catch (...) {
        mailbox.fail(std::current_exception());
      }
    });
  }

  void join() { threads_.clear(); }

 private:
  std::stop_source cancel_;
  std::vector<std::jthread> threads_;
};

}  // namespace

Loader::Loader(const Config& config, const SourceSchema& schema, Job job, std::stop_token stop)
    : config_{config},
      schema_{schema},
      job_{std::move(job)},
      cancel_on_stop_{std::move(stop), [this] { cancel_.request_stop(); }} {
  const auto add_reader = [&] {
    readers_.emplace_back(config.source.endpoint, job_.snapshot, schema.catalog,
                          cancel_.get_token());
  };
  add_reader();
  postgres::SnapshotReader::Done done;
  for (const auto& [id, partial] : job_.resumed) {
    for (const auto& [leaf, pages] : partial.leaves) done[{id, leaf}] = pages;
  }
  chunks_ = readers_.front().plan(job_.tables, config.source.load_workers, done);
  while (readers_.size() < std::min(config.source.load_workers, chunks_.size())) add_reader();

  for (const postgres::SourceTable* const table : job_.tables) {
    const TableId id = table->shape->id;
    unfinished_[id].durable =
        job_.resumed.contains(id) ? job_.resumed.at(id) : PartialLoad{job_.snapshot_point};
    if (job_.resumed.contains(id)) log::info("resuming the load of {}", table->shape->name.text());
  }
  for (const postgres::Chunk& chunk : chunks_) ++unfinished_[chunk.table->shape->id].chunks;
}

std::vector<int> Loader::reader_pids() const {
  std::vector<int> pids(readers_.size());
  std::ranges::transform(readers_, pids.begin(), &postgres::SnapshotReader::backend_pid);
  return pids;
}

void Loader::run(Fanout& fanout, RetryPolicy& retry, const OnProgress& on_progress) {
  marks_ends_ = fanout.any_sink(&SinkCapabilities::reads_load_ends);
  std::uint64_t total_bytes = 0;
  for (const postgres::Chunk& chunk : chunks_) total_bytes += chunk.bytes;
  LoadProgress progress{job_.tables.size(), total_bytes, Clock::now()};
  for (const postgres::SourceTable* const table : job_.tables) {
    if (table->leaves.empty()) start_table(*table->shape, fanout);
  }

  Crew crew{cancel_};
  for (postgres::SnapshotReader& reader : readers_) {
    crew.add(fanout.mailbox(), [&] { work(std::move(reader), fanout); });
  }

  std::map<TableId, Progress> unreported;
  Instant next_report;
  Instant next_survey;
  // A survey walks every table, and a report rewrites the state, which grows with them. Each waits
  // a multiple of what it last took, or a load of many tables would take quadratic time.
  const int rest = job_.tables.size() > kFewTables ? 100 : 10;
  for (bool done = false, is_put_off = false; !done;) {
    fanout.mailbox().wakeup().wait(unreported.empty() && !is_put_off ? 100ms : 10ms);
    if (cancel_.stop_requested()) throw Cancelled{};
    const Instant now = Clock::now();
    {
      const std::scoped_lock lock{mutex_};
      fanout.collect(now);
      is_put_off = now < next_survey;
      if (is_put_off) continue;
      const Instant began = Clock::now();
      retry.load_reached(chunks_of_unfinished_tables());
      progress.update(bytes_read_, rows_read_, now);
      fanout.note_load(LoadFigures{.fraction = progress.fraction(bytes_read_), .rows = rows_read_});
      set_checkpoints(fanout);
      take_durable(fanout.ledger(), unreported);
      done = unfinished_.empty();
      if (job_.tables.size() > kFewTables)
        next_survey = began + std::min<Duration>(rest * (Clock::now() - began), 1s);
    }
    if (unreported.empty() || (!done && now < next_report)) continue;
    on_progress(unreported);
    // What a load that starts over has read may have to be read again.
    if (std::ranges::any_of(std::exchange(unreported, {}), [this](const auto& entry) {
          return entry.second.finished || job_.resumed.contains(entry.first);
        })) {
      retry.table_loaded();
    }
    next_report = now + (rest * (Clock::now() - now));
  }
  crew.join();
  if (reason_to_retry_) throw RetryError{*reason_to_retry_};
  progress.finish(rows_read_, Clock::now());
}

void Loader::work(postgres::SnapshotReader reader, Fanout& fanout) {
  while (const postgres::Chunk* const chunk = claim_chunk(fanout)) {
    std::optional<std::string> change;
    try {
      read_chunk(reader, *chunk, fanout);
    } catch (const postgres::TableChanged& error) {
      change = error.what();
    }
    const std::scoped_lock lock{mutex_};
    TableProgress& table = unfinished_[chunk->table->shape->id];
    if (change) {
      table.abandoned = true;
      reason_to_retry_ = change;
    } else {
      table.read.push_back(chunk);
    }
    finish_chunk(chunk->table->shape->id, fanout);
    bytes_read_ += chunk->bytes;
    fanout.mailbox().wakeup().notify();
  }
}

void Loader::read_chunk(postgres::SnapshotReader& reader, const postgres::Chunk& chunk,
                        Fanout& fanout) {
  const Table& table = *chunk.table->shape;
  std::unique_ptr<Batch> batch = new_batch(table.id);
  const auto submit_batch = [&] {
    const std::scoped_lock lock{mutex_};
    submit_rows(chunk, std::exchange(batch, new_batch(table.id)), fanout);
  };
  const auto add_row = [&](Row row) {
    batch->add({.op = Op::Read, .table = &table, .new_row = row});
    if (!batch->full(config_.batch)) return false;
    const std::size_t rows = batch->rows();
    submit_batch();
    batch->reserve(rows + (rows / 16));
    return true;
  };
  // Reading holds a lock on the table. If the sinks are stuck, the rest of the chunk waits for them
  // on disk instead.
  std::optional<Spool> rest;
  std::uint64_t spooled = 0;
  const auto send_rest = [&] {
    while (const auto row = rest ? rest->next() : std::nullopt) {
      if (add_row(unpack(*row))) fanout.mailbox().wait_for_room(cancel_.get_token());
    }
    rest.reset();
    spooled = 0;
  };
  read_chunk_rows(config_, schema_, reader, chunk, cancel_.get_token(), [&](Row row) {
    if (rest) {
      const std::string packed = pack(row);
      rest->add(packed);
      spooled += packed.size();
      if (spooled > kMostSpooled) send_rest();
    } else if (add_row(row) && !fanout.mailbox().wait_for_room(cancel_.get_token(), kStuckAfter)) {
      rest.emplace(config_.source.spill_dir);
    }
  });
  send_rest();
  if (!batch->empty()) submit_batch();
}

const postgres::Chunk* Loader::claim_chunk(Fanout& fanout) {
  fanout.mailbox().wait_for_room(cancel_.get_token());
  const std::scoped_lock lock{mutex_};
  while (next_chunk_ < chunks_.size()) {
    const postgres::Chunk& chunk = chunks_[next_chunk_++];
    const TableProgress& table = unfinished_[chunk.table->shape->id];
    if (!table.abandoned) {
      start_table(*chunk.table->shape, fanout);
      return &chunk;
    }
    finish_chunk(chunk.table->shape->id, fanout);
  }
  return nullptr;
}

std::unique_ptr<Batch> Loader::new_batch(TableId table) const {
  const auto resumed = job_.resumed.find(table);
  auto batch = std::make_unique<Batch>();
  batch->enter(
      {.commit_lsn = resumed == job_.resumed.end() ? job_.snapshot_point : resumed->second.point,
       .time = started_,
       .is_load = true});
  return batch;
}

// Every table's rows follow a truncate. Each sink's route decides whether it sees that.
void Loader::start_table(const Table& table, Fanout& fanout) {
  if (std::exchange(unfinished_[table.id].started, true)) return;
  std::unique_ptr<Batch> batch = new_batch(table.id);
  batch->add({.op = Op::Truncate, .table = &table});
  submit(table.id, std::move(batch), fanout);
}

void Loader::submit_rows(const postgres::Chunk& chunk, std::unique_ptr<Batch> batch,
                         Fanout& fanout) {
  const TableId table = chunk.table->shape->id;
  if (!marks_ends_) {
    submit(table, std::move(batch), fanout);
    return;
  }
  if (const auto ended = std::exchange(ended_last_, std::nullopt)) {
    release(*ended, LoadEnd::OfTable, fanout);
  }
  release(table, LoadEnd::No, fanout);
  unfinished_[table].held = std::move(batch);
  unfinished_[table].held_from = &chunk;
}

void Loader::finish_chunk(TableId table, Fanout& fanout) {
  TableProgress& progress = unfinished_[table];
  if (progress.abandoned) progress.held.reset();
  if (++progress.chunks_read == progress.chunks && progress.held) {
    if (const auto ended = std::exchange(ended_last_, table))
      release(*ended, LoadEnd::OfTable, fanout);
  }
  if (++chunks_finished_ == chunks_.size() && ended_last_) {
    release(*ended_last_, reason_to_retry_ ? LoadEnd::OfTable : LoadEnd::OfLoad, fanout);
  }
}

void Loader::release(TableId table, LoadEnd end, Fanout& fanout) {
  if (std::unique_ptr<Batch> held = std::move(unfinished_[table].held)) {
    held->mark_last_row(end);
    submit(table, std::move(held), fanout);
  }
}

void Loader::submit(TableId table, std::unique_ptr<Batch> batch, Fanout& fanout) {
  if (batch->events().front().op == Op::Read) rows_read_ += batch->rows();
  const BatchId id = fanout.ledger().track(std::nullopt);
  unfinished_[table].last_batch = id;
  fanout.submit(id, std::move(batch));
}

std::size_t Loader::chunks_of_unfinished_tables() const {
  std::size_t read = 0;
  for (const auto& [id, table] : unfinished_) read += table.abandoned ? 0 : table.chunks_read;
  return read;
}

void Loader::set_checkpoints(Fanout& fanout) {
  for (auto& [id, table] : unfinished_) {
    if (table.closed) continue;
    table.closed = table.chunks_read == table.chunks && !table.held;
    std::vector<const postgres::Chunk*> sent = std::exchange(table.read, {});
    if (table.held && std::erase(sent, table.held_from) > 0) table.read = {table.held_from};
    if (table.abandoned || (sent.empty() && !table.closed)) continue;
    const Position mark{job_.snapshot_point, ++marks_};
    if (fanout.any_sink(&SinkCapabilities::records_loads)) {
      std::unique_ptr<Batch> batch = new_batch(id);
      batch->add_mark(*schema_.tables[id].shape, mark);
      submit(id, std::move(batch), fanout);
    }
    table.checkpoints.push_back({table.last_batch, mark, std::move(sent), table.closed});
  }
}

void Loader::take_durable(const Ledger& ledger, std::map<TableId, Progress>& progress) {
  const BatchId durable = ledger.delivered_through();
  for (auto& [id, table] : unfinished_) {
    for (auto& waiting = table.checkpoints; !waiting.empty() && waiting.front().batch <= durable;
         waiting.pop_front()) {
      for (const postgres::Chunk* const chunk : waiting.front().chunks) {
        postgres::PagesRead& pages = table.durable.leaves[chunk->leaf->oid];
        pages.filenode = chunk->filenode;
        pages.add(chunk->first_page, chunk->end_page);
      }
      progress[id] = {table.durable, waiting.front().mark, waiting.front().is_last};
    }
  }
  std::erase_if(unfinished_, [&](const auto& entry) {
    return entry.second.closed && entry.second.last_batch <= durable;
  });
}

}  // namespace tidemark
