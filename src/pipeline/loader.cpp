#include "pipeline/loader.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "core/packed_row.h"
#include "pipeline/documents/document_builder.h"
#include "pipeline/load_progress.h"
#include "postgres/server.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

// Each report rewrites the state, which grows with the number of tables.
constexpr Duration kReportInterval = 1s;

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
    readers_.emplace_back(config.source.url, job_.snapshot, schema.catalog, cancel_.get_token());
  };
  add_reader();
  chunks_ = readers_.front().plan(job_.tables, config.source.load_workers);
  while (readers_.size() < std::min(config.source.load_workers, chunks_.size())) add_reader();

  for (const postgres::SourceTable* const table : job_.tables) unfinished_[table->shape->id] = {};
  for (const postgres::Chunk& chunk : chunks_) ++unfinished_[chunk.table->shape->id].chunks;
}

std::vector<int> Loader::reader_pids() const {
  std::vector<int> pids(readers_.size());
  std::ranges::transform(readers_, pids.begin(), &postgres::SnapshotReader::backend_pid);
  return pids;
}

void Loader::run(Fanout& fanout, RetryPolicy& retry, const OnLoaded& on_loaded) {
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

  std::vector<TableId> loaded;
  Instant next_report;
  for (bool done = false; !done;) {
    fanout.mailbox().wakeup().wait(100ms);
    if (cancel_.stop_requested()) throw Cancelled{};
    const Instant now = Clock::now();
    {
      const std::scoped_lock lock{mutex_};
      fanout.collect(now);
      retry.load_reached(chunks_of_unfinished_tables());
      progress.update(bytes_read_, rows_read_, now);
      close_tables(fanout);
      std::ranges::copy(take_loaded(fanout.ledger()), std::back_inserter(loaded));
      done = unfinished_.empty();
    }
    if (!loaded.empty() && (done || now >= next_report)) {
      on_loaded(std::exchange(loaded, {}));
      retry.table_loaded();
      next_report = now + kReportInterval;
    }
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
    }
    finish_chunk(chunk->table->shape->id, fanout);
    bytes_read_ += chunk->bytes;
    fanout.mailbox().wakeup().notify();
  }
}

void Loader::read_chunk(postgres::SnapshotReader& reader, const postgres::Chunk& chunk,
                        Fanout& fanout) {
  const Table& table = *chunk.table->shape;
  std::unique_ptr<Batch> batch = new_batch();
  const auto submit_batch = [&] {
    const std::scoped_lock lock{mutex_};
    submit_rows(table.id, std::exchange(batch, new_batch()), fanout);
  };
  const auto add_row = [&](Row row) {
    batch->add({.op = Op::Read, .table = &table, .new_row = row});
    if (!batch->full(config_.batch)) return;
    submit_batch();
    fanout.mailbox().wait_for_room(cancel_.get_token());
  };
  chunk.table->is_document() ? read_documents(reader, chunk, add_row) : reader.read(chunk, add_row);
  if (!batch->empty()) submit_batch();
}

// Only the keys come from the snapshot, in which a joined table that has been rewritten since would
// read as empty. A document may always be newer than its place in the stream.
void Loader::read_documents(postgres::SnapshotReader& reader, const postgres::Chunk& chunk,
                            const std::function<void(Row)>& on_row) const {
  Spool keys{config_.source.spill_dir};
  reader.read(chunk, [&](Row key) { keys.add(pack(key)); });
  postgres::Connection queries = connect_for_documents(config_.source.url, cancel_.get_token());
  postgres::wait_until_snapshot_visible(queries, reader.snapshot(), cancel_.get_token());
  const Document& document =
      *std::ranges::find(schema_.documents, chunk.table->shape, &Document::shape);
  DocumentBuilder{queries, config_.source.spill_dir}.build(document, keys, [&](Op op, Row row) {
    if (op == Op::Read) on_row(row);
  });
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

std::unique_ptr<Batch> Loader::new_batch() const {
  auto batch = std::make_unique<Batch>();
  batch->enter({.commit_lsn = job_.snapshot_point, .time = started_, .is_load = true});
  return batch;
}

// Every table's rows follow a truncate. Each sink's route decides whether it sees that.
void Loader::start_table(const Table& table, Fanout& fanout) {
  if (std::exchange(unfinished_[table.id].started, true)) return;
  std::unique_ptr<Batch> batch = new_batch();
  batch->add({.op = Op::Truncate, .table = &table});
  submit(table.id, std::move(batch), fanout);
}

void Loader::submit_rows(TableId table, std::unique_ptr<Batch> batch, Fanout& fanout) {
  if (!marks_ends_) {
    submit(table, std::move(batch), fanout);
    return;
  }
  if (const auto ended = std::exchange(ended_last_, std::nullopt)) {
    release(*ended, LoadEnd::OfTable, fanout);
  }
  release(table, LoadEnd::No, fanout);
  unfinished_[table].held = std::move(batch);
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

void Loader::close_tables(Fanout& fanout) {
  for (const postgres::SourceTable* const table : job_.tables) {
    const auto entry = unfinished_.find(table->shape->id);
    if (entry == unfinished_.end()) continue;
    TableProgress& progress = entry->second;
    if (progress.chunks_read < progress.chunks || progress.held ||
        std::exchange(progress.closed, true))
      continue;
    if (progress.abandoned || !fanout.any_sink(&SinkCapabilities::records_loads)) continue;
    std::unique_ptr<Batch> batch = new_batch();
    batch->add({.op = Op::Loaded, .table = table->shape.get()});
    submit(table->shape->id, std::move(batch), fanout);
  }
}

std::vector<TableId> Loader::take_loaded(const Ledger& ledger) {
  std::vector<TableId> loaded;
  std::erase_if(unfinished_, [&](const auto& entry) {
    const bool durable =
        entry.second.closed && entry.second.last_batch <= ledger.delivered_through();
    if (durable && !entry.second.abandoned) loaded.push_back(entry.first);
    return durable;
  });
  return loaded;
}

}  // namespace tidemark
