#include "pipeline/backfill/chunk_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "os/log.h"
#include "os/spool.h"
#include "os/wait.h"
#include "copy/key_list.h"
#include "transform/sink_view.h"
#include "sources/postgres/server.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;
using Removal = Backfill::Removal;
using Step = Backfill::Step;

constexpr std::size_t kChunksAhead = 3;
constexpr std::size_t kKeysPerLookup = 2000;

template <typename Keys, typename OnPage>
void in_pages(Keys& keys, OnPage on_page) {
  std::vector<std::string> page;
  while (const auto key = keys.next()) {
    page.emplace_back(*key);
    if (page.size() == kKeysPerLookup) on_page(std::exchange(page, {}));
  }
  if (!page.empty()) on_page(page);
}

}  // namespace

ChunkReader::ChunkReader(const Config& config, const SourceSchema& schema, BackfillJob job,
                         Mailbox& mailbox, const TableChangeCheck& tables_changed)
    : config_{config},
      schema_{schema},
      table_{schema.tables[job.table]},
      document_{document_of(schema, job.table)},
      job_{std::move(job)},
      mailbox_{mailbox},
      tables_changed_{tables_changed},
      limits_{config.batch},
      thread_{[this](const std::stop_token& stop) {
        try {
          run(stop);
        } catch (const StopError&) {
          const std::scoped_lock lock{mutex_};
          status_.failure = std::current_exception();
          mailbox_.wakeup().notify();
        } catch (...) {
          if (!stop.stop_requested()) mailbox_.fail(std::current_exception());
        }
      }} {}

std::optional<BackfillChunk> ChunkReader::take() {
  const std::scoped_lock lock{mutex_};
  if (ready_.empty()) return std::nullopt;
  BackfillChunk chunk = std::move(ready_.front());
  ready_.pop_front();
  taken_are_durable_ = false;
  taken_.notify_one();
  return chunk;
}

void ChunkReader::taken_are_durable() {
  const std::scoped_lock lock{mutex_};
  if (!std::exchange(taken_are_durable_, true)) taken_.notify_one();
}

ChunkReader::Status ChunkReader::status() const {
  const std::scoped_lock lock{mutex_};
  return status_;
}

void ChunkReader::run(const std::stop_token& stop) try {
  Backfill& progress = job_.progress;
  // Other tables' changes wait behind a chunk.
  limits_.max_bytes = std::min<std::size_t>(limits_.max_bytes, kMiB);
  if (progress.rate > 0)
    limits_.max_rows = std::clamp<std::size_t>(progress.rate / 10, 1, limits_.max_rows);
  Reader reader{config_.source.endpoint, table_, stop};
  // From here on the reader itself notices.
  if (tables_changed_(reader.connection())) throw RetryError{"the tables have changed"};
  {
    const std::uint64_t estimate = reader.estimated_rows();
    const std::scoped_lock lock{mutex_};
    status_.estimated_rows = estimate;
  }
  // What they wrote may have passed before anyone was watching, or before the table was published.
  wait_out_writers(reader, progress.required && progress.step == Step::Start, stop);

  if (progress.step == Step::Start) truncate_where_needed(reader, stop);
  if (progress.step == Step::Rows)
    progress.keys_file.empty() ? read_in_order(reader, stop) : read_listed(reader, stop);
  if (progress.removal == Removal::InMirrors || progress.removal == Removal::Everywhere) {
    let_sinks_catch_up(reader, stop);
    for (const std::size_t sink : job_.sinks) sweep(reader, sink, stop);
  }
  progress.step = Step::Done;
  post({.rows = new_chunk(), .sinks = job_.sinks, .unswept = unswept_}, reader, stop);
  while (sleep_unless_stopped(20ms, stop)) note_flushed_wal(reader);
} catch (const postgres::SqlError& error) {
  // The next session finds out what has become of the table.
  const bool is_gone = error.sqlstate() == "42P01" || error.sqlstate() == "42703";
  if (is_gone && job_.progress.condition.empty()) throw RetryError{error.message()};
  throw;
}

void ChunkReader::wait_out_writers(Reader& reader, bool anywhere, const std::stop_token& stop) {
  const auto report = [this](std::size_t writers) {
    const std::scoped_lock lock{mutex_};
    status_.writers_awaited = writers;
    return true;
  };
  postgres::wait_out_writers(reader.connection(), table_, anywhere, report, stop);
  report(0);
}

// Changes still on their way could bring back rows that are about to be removed.
void ChunkReader::let_sinks_catch_up(Reader& reader, const std::stop_token& stop) {
  BackfillChunk chunk{new_chunk(), job_.sinks};
  while (!chunk.reading) chunk.reading = reader.read_keys({}, [](Row) {});
  post_and_wait(std::move(chunk), reader, stop);
}

// Rows that the source lacks can be picked out only of a sink that can list its keys.
void ChunkReader::truncate_where_needed(Reader& reader, const std::stop_token& stop) {
  const Removal removal = job_.progress.removal;
  BackfillChunk chunk{new_chunk()};
  for (const std::size_t index : job_.sinks) {
    const SinkConfig& sink = config_.sinks[index];
    const bool removes =
        removal == Removal::Everywhere ||
        (removal == Removal::InMirrors && sink.sink->capabilities().mirrors_tables);
    if (removal == Removal::Truncate) chunk.sinks.push_back(index);
    if (!removes) continue;
    blaming_sink(sink.name, [&] {
      const SinkCopy copy = open_copy(config_, schema_, sink, job_.table, stop);
      if (!copy.has_source_keys && !(copy.rows && copy.rows->is_shared()))
        chunk.sinks.push_back(index);
    });
  }
  const bool is_needed = !chunk.sinks.empty();
  if (is_needed) let_sinks_catch_up(reader, stop);
  job_.progress.step = Step::Rows;
  if (!is_needed) return;
  job_.progress.has_truncated = true;
  chunk.rows->add({.op = Op::Truncate, .table = table_.shape.get()});
  post_and_wait(std::move(chunk), reader, stop);
  // Every commit that it has wiped must show in the chunks.
  wait_out_writers(reader, false, stop);
}

void ChunkReader::read_in_order(Reader& reader, const std::stop_token& stop) {
  Backfill& progress = job_.progress;
  for (std::size_t limit = std::min<std::size_t>(limits_.max_rows, 100);
       progress.step == Step::Rows;) {
    BackfillChunk chunk{new_chunk(), job_.sinks};
    std::size_t found = 0;
    // With its mark.
    chunk.rows->reserve(limit + 1);
    chunk.reading = reader.read_after(progress.cursor, progress.condition, limit, [&](Row row) {
      // The rest is read again, in the next chunk.
      if (found++ == 0 || !chunk.rows->full(limits_)) add_row(*chunk.rows, Op::Read, row);
    });
    if (!chunk.reading) continue;
    const std::size_t kept = chunk.rows->rows();
    if (kept > 0) {
      progress.cursor =
          pack(chunk.rows->events().back().new_row, source_key_of(schema_, job_.table));
    }
    if (found < limit && kept == found) progress.step = Step::Sweep;
    progress.rows += kept;
    const std::size_t fitting =
        kept * limits_.max_bytes / std::max<std::size_t>(chunk.rows->bytes(), 1) * 9 / 10;
    limit = std::clamp<std::size_t>(std::min(fitting, 4 * limit), 1, limits_.max_rows);
    post(std::move(chunk), reader, stop);
  }
}

void ChunkReader::sweep(Reader& reader, std::size_t sink, const std::stop_token& stop) {
  Spool held{config_.source.spill_dir};
  bool is_shared = false;
  blaming_sink(config_.sinks[sink].name, [&] {
    const SinkCopy copy = open_copy(config_, schema_, config_.sinks[sink], job_.table, stop);
    if (!copy.has_source_keys) {
      if (copy.rows && copy.rows->is_shared()) spare_shared_rows(sink);
      return;
    }
    copy.rows->scan([&](std::string_view id, Row) {
      if (is_key(id))
        held.add(document_ == nullptr ? std::string{id} : key_in_root_order(*document_, id));
    });
    is_shared = copy.rows->is_shared();
  });
  in_pages(held, [&](const std::vector<std::string>& page) {
    if (unswept_.contains(sink)) return;
    std::set<std::string> absent{page.begin(), page.end()};
    reader.read_keys(page, [&](Row row) { absent.erase(pack(row, table_.scanned().key)); });
    if (absent.empty()) return;
    if (is_shared) {
      blaming_sink(config_.sinks[sink].name, [&] { spare_shared_rows(sink); });
    } else {
      read_keys(reader, std::vector<std::string>{absent.begin(), absent.end()}, {sink}, stop);
    }
  });
}

// A row that the source lacks may be another writer's. After drift it may as well be ours, and then
// the copy cannot be made right.
void ChunkReader::spare_shared_rows(std::size_t sink) {
  const SinkConfig& config = config_.sinks[sink];
  if (job_.progress.required) {
    throw shared_destination(table_.shape->name, config.sink->destination(),
                             "the source has lost rows, and others' cannot be told from them");
  }
  log::info("sink {}: {} is shared there, so rows that the source lacks are left", config.name,
            table_.shape->name.text());
  unswept_.insert(sink);
}

void ChunkReader::read_listed(Reader& reader, const std::stop_token& stop) {
  KeyList keys{config_.state_dir / job_.progress.keys_file};
  in_pages(keys, [&](const std::vector<std::string>& page) {
    job_.progress.rows += page.size();
    read_keys(reader, page, job_.sinks, stop);
  });
}

void ChunkReader::read_keys(Reader& reader, std::span<const std::string> keys,
                            const std::vector<std::size_t>& sinks, const std::stop_token& stop) {
  const Table& scanned = table_.scanned();
  Batch found;
  found.enter({});
  std::set<std::string> absent{keys.begin(), keys.end()};
  bool fits = true;
  BackfillChunk chunk{new_chunk(), sinks};
  chunk.reading = reader.read_keys(keys, [&](Row row) {
    fits = fits && (keys.size() == 1 || !found.full(limits_));
    absent.erase(pack(row, scanned.key));
    if (fits) found.add({.table = &scanned, .new_row = row});
  });
  if (!chunk.reading || !fits) {
    const std::size_t half = (keys.size() + 1) / 2;
    read_keys(reader, keys.first(half), sinks, stop);
    if (half < keys.size()) read_keys(reader, keys.subspan(half), sinks, stop);
    return;
  }
  // The stream has the delete of a row that a sink knows by other columns.
  if (!std::ranges::all_of(sinks, [this](std::size_t sink) { return deletes_by_source_key(sink); }))
    absent.clear();
  // Deletes first: a key that we asked for can equal one that came back spelled another way.
  std::vector<Value> row(scanned.columns.size(), Value{Value::Kind::Absent});
  for (const std::string& key : absent) {
    const std::vector<Value> values = unpack(key);
    for (std::size_t i = 0; i < values.size(); ++i) row[scanned.key[i]] = values[i];
    add_row(*chunk.rows, Op::Delete, row);
  }
  for (const Event& event : found.events()) add_row(*chunk.rows, Op::Read, event.new_row);
  post(std::move(chunk), reader, stop);
}

bool ChunkReader::deletes_by_source_key(std::size_t sink) const {
  const Table& shape = *table_.shape;
  const ShapePlan plan = plan_shape(config_.sinks[sink].shape, shape, shape);
  return !plan.has_chosen_key || std::ranges::all_of(plan.shaped->key, [&](std::size_t shaped) {
    return std::ranges::count(shape.key, plan.origins[shaped].column) > 0;
  });
}

std::unique_ptr<Batch> ChunkReader::new_chunk() {
  auto chunk = std::make_unique<Batch>();
  chunk->enter({.time = wall_clock_now(), .is_load = true, .is_refresh = true});
  return chunk;
}

void ChunkReader::add_row(Batch& chunk, Op op, Row scanned_row) const {
  std::vector<Value> widened;
  if (document_ != nullptr) {
    widened.assign(table_.shape->columns.size(), Value{Value::Kind::Absent});
    for (std::size_t i = 0; i < scanned_row.size(); ++i)
      widened[document_->root_key[i]] = scanned_row[i];
  }
  Event event{.op = op, .table = table_.shape.get()};
  (op == Op::Delete ? event.old_row : event.new_row) = document_ == nullptr ? scanned_row : widened;
  chunk.add(event);
}

void ChunkReader::post_and_wait(BackfillChunk chunk, Reader& reader, const std::stop_token& stop) {
  post(std::move(chunk), reader, stop);
  std::unique_lock lock{mutex_};
  while (
      !taken_.wait_for(lock, stop, 20ms, [this] { return ready_.empty() && taken_are_durable_; })) {
    if (stop.stop_requested()) throw Cancelled{};
    lock.unlock();
    note_flushed_wal(reader);
    lock.lock();
  }
}

void ChunkReader::post(BackfillChunk chunk, Reader& reader, const std::stop_token& stop) {
  chunk.read_at = Clock::now();
  chunk.progress = job_.progress;
  if (const std::uint64_t rate = job_.progress.rate; rate > 0) {
    next_post_ =
        std::max(next_post_, chunk.read_at - 100ms) + (Duration{1s} * chunk.rows->rows() / rate);
  }
  std::unique_lock lock{mutex_};
  ready_.push_back(std::move(chunk));
  mailbox_.wakeup().notify();
  while (ready_.size() >= kChunksAhead || Clock::now() < next_post_) {
    const Instant until = ready_.size() >= kChunksAhead ? Clock::now() + 20ms
                                                        : std::min(next_post_, Clock::now() + 20ms);
    const bool has_room = taken_.wait_until(lock, stop, until, [&] {
      return ready_.size() < kChunksAhead && Clock::now() >= next_post_;
    });
    if (stop.stop_requested()) throw Cancelled{};
    if (has_room) continue;
    lock.unlock();
    note_flushed_wal(reader);
    lock.lock();
  }
}

// A commit made with synchronous_commit off is flushed within three of the WAL writer's rounds.
void ChunkReader::note_flushed_wal(Reader& reader) {
  const Instant asked = Clock::now();
  const postgres::Result wal = reader.connection().query(fmt::format(
      "SELECT {}, extract(epoch FROM current_setting('wal_writer_delay')::interval * 3000)::int",
      postgres::kFlushedWalEnd));
  const std::scoped_lock lock{mutex_};
  status_.settled_position = wal.front().lsn(0);
  status_.settled_at = asked - (1ms * wal.front().number<int>(1)) - 100ms;
  mailbox_.wakeup().notify();
}

}  // namespace tidemark
