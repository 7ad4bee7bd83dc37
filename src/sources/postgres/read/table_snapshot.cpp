#include "sources/postgres/read/table_snapshot.h"

#include <fmt/core.h>

#include <utility>

#include "core/packed_row.h"
#include "os/log.h"
#include "os/process.h"
#include "os/spool.h"
#include "sources/postgres/read/chunk_rows.h"
#include "sources/postgres/read/quiet_snapshot.h"

namespace tidemark::postgres {
namespace {

using namespace std::chrono_literals;

constexpr Duration kStuckAfter = 200ms;
// The most that each worker spools. Only TOAST values make a chunk larger, and then watch() gives
// way to whoever needs the lock.
constexpr std::uint64_t kMostSpooled = 256 * kMiB;

// Counts this process's temporary slots. Each is dropped within moments, so a load that finds no
// slot free may retry.
std::atomic<int>& temporary_slots() {
  static std::atomic<int> count = 0;
  return count;
}

std::unique_ptr<Batch> new_rows() {
  auto batch = std::make_unique<Batch>();
  batch->enter({.source = EventSource::Snapshot});
  return batch;
}

}  // namespace

TableSnapshot::TableSnapshot(std::shared_ptr<const PostgresSurvey> survey, SnapshotRequest request)
    : survey_{std::move(survey)},
      config_{survey_->config()},
      request_{std::move(request)},
      cancel_on_stop_{request_.stop, [this] { cancel_.request_stop(); }},
      thread_{[this] { guarded([this] { run(); }); }} {}

// The first failure is kept, and ends all reading at once.
void TableSnapshot::guarded(const std::function<void()>& work) {
  try {
    work();
  } catch (...) {
    {
      const std::scoped_lock lock{mutex_};
      if (!failure_) failure_ = std::current_exception();
    }
    cancel_.request_stop();
    request_.wakeup->notify();
  }
}

Snapshot::Status TableSnapshot::status() {
  const std::scoped_lock lock{mutex_};
  if (failure_) std::rethrow_exception(failure_);
  return status_;
}

std::optional<Snapshot::Piece> TableSnapshot::take() {
  const std::scoped_lock lock{mutex_};
  if (failure_) std::rethrow_exception(failure_);
  last_wanted_ = Clock::now();
  if (ready_.empty()) return std::nullopt;
  Piece piece = std::move(ready_.front());
  ready_.pop_front();
  if (piece.rows) ready_bytes_ -= piece.rows->footprint();
  changed_.notify_all();
  return piece;
}

void TableSnapshot::still_wanted() {
  const std::scoped_lock lock{mutex_};
  last_wanted_ = Clock::now();
}

void TableSnapshot::run() {
  auto exported = std::dynamic_pointer_cast<const ExportedSnapshot>(std::move(request_.start));
  request_.start.reset();
  std::vector<SnapshotReader> readers = import(exported ? *exported : *export_snapshot());
  exported.reset();
  std::vector<int> pids(readers.size());
  std::ranges::transform(readers, pids.begin(), &SnapshotReader::backend_pid);
  std::vector<std::jthread> workers;
  working_ = readers.size();
  workers.reserve(readers.size());
  for (SnapshotReader& reader : readers)
    workers.emplace_back([&] { guarded([&] { work(std::move(reader)); }); });
  guarded([&] {
    try {
      watch(pids);
    } catch (const RetryError& reason) {
      // The lane may be blocked in its sink for long.
      log::warning("{}", reason.what());
      throw;
    }
  });
}

std::vector<Oid> TableSnapshot::tables_read() const {
  const SourceSchema& schema = survey_->schema();
  std::vector<Oid> oids;
  for (const auto& [id, cursor] : request_.tables) {
    std::set<TableId> read = survey_->tables[id].reads;
    read.insert(id);
    for (const TableId table : read)
      std::ranges::copy(schema.catalog.tree(schema.tables[table].oid), std::back_inserter(oids));
  }
  return oids;
}

// Either way, no writer of the tables is left open, so none that predates their place in the
// publication can fall between the snapshot and the stream. A slot waits out all other writers too.
std::shared_ptr<const ExportedSnapshot> TableSnapshot::export_snapshot() {
  Connection sql{survey_->endpoint(), Connection::Mode::Sql, cancel_.get_token()};
  const auto on_wait = [this](Lsn floor) {
    const std::scoped_lock lock{mutex_};
    status_.floor = floor;
    request_.wakeup->notify();
  };
  if (auto quiet = try_quiet_snapshot(*survey_, tables_read(), sql, on_wait, cancel_.get_token()))
    return quiet;
  Connection replication{survey_->endpoint(), Connection::Mode::Replication, cancel_.get_token()};
  if (database_id(replication).started_at != survey_->id.started_at)
    throw RetryError{"the source has restarted, or become another server"};
  const bool is_alone = temporary_slots()++ == 0;
  const auto count = std::shared_ptr<void>{nullptr, [](void*) { --temporary_slots(); }};
  try {
    const SlotStart start = create_slot(replication, sql,
                                        {.name = "tidemark_load_" + random_id(),
                                         .temporary = true,
                                         .export_snapshot = true,
                                         .on_wait = on_wait});
    return {new ExportedSnapshot{std::move(replication), start, 0},
            [count](const ExportedSnapshot* snapshot) { delete snapshot; }};
  } catch (const StopError& error) {
    if (is_alone && temporary_slots() == 1) throw;
    throw RetryError{std::string{error.cause()}};
  }
}

std::vector<SnapshotReader> TableSnapshot::import(const ExportedSnapshot& snapshot) {
  const SourceSchema& schema = survey_->schema();
  std::vector<SnapshotReader> readers;
  const auto add_reader = [&] {
    readers.emplace_back(survey_->endpoint(), snapshot.name(), schema.catalog, cancel_.get_token());
  };
  add_reader();
  std::vector<const SourceTable*> tables;
  SnapshotReader::Done done;
  for (const auto& [id, cursor] : request_.tables) {
    tables.push_back(&schema.tables[id]);
    tables_[id].read = parse_leaves_read(cursor);
    for (const auto& [leaf, pages] : tables_[id].read) done[{id, leaf}] = pages;
  }
  chunks_ = readers.front().plan(tables, request_.workers, done);
  while (readers.size() < std::min(request_.workers, chunks_.size())) add_reader();

  const std::scoped_lock lock{mutex_};
  for (const Chunk& chunk : chunks_) {
    ++tables_[chunk.table->shape->id].chunks_left;
    status_.total_bytes += chunk.bytes;
  }
  for (const auto& [id, table] : tables_) {
    if (table.chunks_left == 0) post({Piece::Kind::End, id});
  }
  status_.point = snapshot.checkpoint().offset;
  last_wanted_ = Clock::now();
  request_.wakeup->notify();
  return readers;
}

// Ends the reading where it would harm the source. Returns once the workers are done.
void TableSnapshot::watch(const std::vector<int>& readers) {
  BriefConnection sql{survey_->endpoint(), cancel_.get_token()};
  std::optional<int> blocked_last_time;
  while (true) {
    {
      std::unique_lock lock{mutex_};
      if (changed_.wait_for(lock, cancel_.get_token(), 1s, [this] { return working_ == 0; }) ||
          cancel_.stop_requested())
        return;
      if (!ready_.empty() && Clock::now() - last_wanted_ > request_.patience) {
        throw SnapshotAbandoned{
            fmt::format("the load has let its snapshot go, after the sink took nothing for {}",
                        duration_text(request_.patience))};
      }
    }
    std::optional<int> blocked;
    try {
      sql.close_if_old(Clock::now());
      blocked = process_blocked_by(sql.get(), readers);
    } catch (const NotAcceptingConnections&) {
      throw RetryError{"PostgreSQL is shutting down"};
    } catch (const RetryError&) {
      // The load is worth more than a missed poll.
      sql.close();
    }
    // DDL that waits for a reader makes the application's writes queue behind it.
    if (std::exchange(blocked_last_time, blocked) == blocked && blocked) {
      throw RetryError{fmt::format(
          "the load is giving way to server process {}, which needs its lock", *blocked)};
    }
  }
}

void TableSnapshot::work(SnapshotReader reader) {
  while (const Chunk* const chunk = claim_chunk()) {
    std::optional<std::string> change;
    try {
      read_chunk(reader, *chunk);
    } catch (const TableChanged& error) {
      change = error.what();
    }
    const std::scoped_lock lock{mutex_};
    if (change) tables_[chunk->table->shape->id].abandoned = change;
    finish_chunk(*chunk);
  }
  const std::scoped_lock lock{mutex_};
  --working_;
  changed_.notify_all();
}

const Chunk* TableSnapshot::claim_chunk() {
  wait_for_room();
  const std::scoped_lock lock{mutex_};
  while (next_chunk_ < chunks_.size()) {
    const Chunk& chunk = chunks_[next_chunk_++];
    if (!tables_[chunk.table->shape->id].abandoned) return &chunk;
    finish_chunk(chunk);
  }
  return nullptr;
}

void TableSnapshot::read_chunk(SnapshotReader& reader, const Chunk& chunk) {
  const Table& table = *chunk.table->shape;
  std::unique_ptr<Batch> batch = new_rows();
  const auto post_rows = [&] {
    const std::scoped_lock lock{mutex_};
    post({Piece::Kind::Rows, table.id, std::exchange(batch, new_rows())});
  };
  const auto add_row = [&](Row row) {
    batch->add({.op = Op::Read, .table = &table, .new_row = row});
    if (!batch->full(config_.batch)) return false;
    const std::size_t rows = batch->rows();
    post_rows();
    batch->reserve(rows + (rows / 16));
    return true;
  };
  // Reading holds a lock on the table. If the sink is stuck, the rest of the chunk waits for it on
  // disk instead.
  std::optional<Spool> rest;
  std::uint64_t spooled = 0;
  const auto send_rest = [&] {
    while (const auto row = rest ? rest->next() : std::nullopt) {
      if (add_row(unpack(*row))) wait_for_room();
    }
    rest.reset();
    spooled = 0;
  };
  read_chunk_rows(config_, survey_->schema(), reader, chunk, cancel_.get_token(), [&](Row row) {
    if (rest) {
      const std::string packed = pack(row);
      rest->add(packed);
      spooled += packed.size();
      if (spooled > kMostSpooled) send_rest();
    } else if (add_row(row) && !wait_for_room(kStuckAfter)) {
      rest.emplace(config_.source.spill_dir);
    }
  });
  send_rest();
  if (!batch->empty()) post_rows();
}

void TableSnapshot::finish_chunk(const Chunk& chunk) {
  const TableId id = chunk.table->shape->id;
  TableProgress& table = tables_[id];
  const bool is_last = --table.chunks_left == 0;
  if (table.abandoned) {
    if (is_last) post({Piece::Kind::Abandoned, id, nullptr, *table.abandoned});
    return;
  }
  PagesRead& pages = table.read[chunk.leaf->oid];
  pages.filenode = chunk.filenode;
  pages.add(chunk.first_page, chunk.end_page);
  post({is_last ? Piece::Kind::End : Piece::Kind::Checkpoint, id, nullptr,
        leaves_read_text(table.read), chunk.bytes});
}

void TableSnapshot::post(Piece piece) {
  if (piece.rows) ready_bytes_ += piece.rows->footprint();
  if (ready_.empty()) last_wanted_ = Clock::now();
  ready_.push_back(std::move(piece));
  request_.wakeup->notify();
}

bool TableSnapshot::wait_for_room(Duration patience) {
  std::unique_lock lock{mutex_};
  const auto has_room = [this] { return ready_bytes_ <= config_.memory_budget / 2; };
  const bool found = patience == Duration::max()
                         ? changed_.wait(lock, cancel_.get_token(), has_room)
                         : changed_.wait_for(lock, cancel_.get_token(), patience, has_room);
  if (cancel_.stop_requested()) throw Cancelled{};
  return found;
}

}  // namespace tidemark::postgres
