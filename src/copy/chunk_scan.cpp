#include "copy/chunk_scan.h"

#include <ranges>
#include <set>
#include <utility>

#include "copy/key_list.h"
#include "os/log.h"
#include "transform/sink_copy.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kChunksAhead = 3;
constexpr std::size_t kKeysPerLookup = 2000;
constexpr Duration kFlushReadingInterval = 20ms;

BatchLimits chunk_limits(BatchLimits limits, const CopyJob& job) {
  // Other tables' changes wait behind a chunk.
  limits.max_bytes = std::min<std::size_t>(limits.max_bytes, kMiB);
  if (job.rate > 0) limits.max_rows = std::clamp<std::size_t>(job.rate / 10, 1, limits.max_rows);
  return limits;
}

}  // namespace

ChunkScan::ChunkScan(const CopyContext& context, TableId table, CopyJob job, PendingKeys& keys)
    : context_{context},
      table_{context.survey.tables[table]},
      job_{std::move(job)},
      keys_{keys},
      limits_{chunk_limits(context.config.batch, job_)},
      cancel_on_stop_{context.stop, [this] { cancel_.request_stop(); }},
      row_limit_{std::min<std::size_t>(limits_.max_rows, 100)},
      task_{context.runner.start([this](Instant now) { return step(now); }, wakeup_)} {}

ChunkScan::~ChunkScan() {
  cancel_.request_stop();
  task_.reset();
  for (Chunk& chunk : ready_) {
    if (!chunk.keys.empty()) keys_.unsent.push_back(std::move(chunk.keys));
  }
}

std::optional<Chunk> ChunkScan::take() {
  const std::scoped_lock lock{mutex_};
  if (ready_.empty()) return std::nullopt;
  Chunk chunk = std::move(ready_.front());
  ready_.pop_front();
  taken_are_durable_ = false;
  wakeup_.notify();
  return chunk;
}

ChunkScan::Status ChunkScan::status() {
  const std::scoped_lock lock{mutex_};
  return status_;
}

void ChunkScan::taken_are_durable() {
  const std::scoped_lock lock{mutex_};
  if (!std::exchange(taken_are_durable_, true)) wakeup_.notify();
}

Runner::Turn ChunkScan::step(Instant now) try {
  if (!must_wait(now)) {
    act();
    next_flush_reading_ = context_.runner.now() + kFlushReadingInterval;
    return {now};
  }
  // The lane may be waiting for log that nothing flushes.
  if (reader_ && now >= next_flush_reading_) {
    const TableReader::Flushed flushed = reader_->flushed();
    next_flush_reading_ = now + kFlushReadingInterval;
    const std::scoped_lock lock{mutex_};
    status_.flushed = flushed;
    context_.wakeup.notify();
  }
  const Instant soon = now + kFlushReadingInterval;
  return {next_post_ > now ? std::min(next_post_, soon) : soon};
} catch (...) {
  const std::scoped_lock lock{mutex_};
  if (!status_.failure) status_.failure = std::current_exception();
  next_ = Next::Nothing;
  reader_.reset();
  context_.wakeup.notify();
  return {now + 1s};
}

bool ChunkScan::must_wait(Instant now) {
  const std::scoped_lock lock{mutex_};
  awaits_durable_ = awaits_durable_ && !(ready_.empty() && taken_are_durable_);
  return next_ == Next::Nothing || awaits_durable_ || ready_.size() >= kChunksAhead ||
         now < next_post_;
}

void ChunkScan::act() {
  switch (next_) {
    case Next::Connect: connect(); break;
    case Next::Truncate: truncate(); break;
    case Next::Rewait:
      // Every commit that the truncate has wiped must show in the chunks.
      wait_out_writers(false);
      begin_rows();
      break;
    case Next::Rows: read_in_order(); break;
    case Next::Listed:
      if (!read_pending_keys(false)) end_rows();
      break;
    case Next::ListKeys: list_sink_keys(); break;
    case Next::Sweep:
      if (has_spared_rows_ || !read_pending_keys(true)) next_ = Next::Finish;
      break;
    case Next::Finish:
      job_.step = CopyJob::Step::Done;
      next_ = Next::Nothing;
      post(new_chunk());
      break;
    case Next::Nothing: break;
  }
}

void ChunkScan::connect() {
  reader_ = context_.survey.reader(table_.shape->id, cancel_.get_token());
  const std::uint64_t estimate = reader_->estimated_rows();
  {
    const std::scoped_lock lock{mutex_};
    status_.estimated_rows = estimate;
  }
  const bool is_start = job_.step == CopyJob::Step::Start;
  // What open transactions wrote may have passed before anyone was watching, or before the table
  // was published.
  wait_out_writers(job_.required && is_start);
  if (is_start && needs_truncate()) {
    next_ = Next::Truncate;
    let_sink_catch_up();
  } else if (is_start || job_.step == CopyJob::Step::Rows) {
    begin_rows();
  } else {
    end_rows();
  }
}

void ChunkScan::wait_out_writers(bool anywhere) {
  const auto report = [this](std::size_t writers) {
    const std::scoped_lock lock{mutex_};
    status_.writers_awaited = writers;
  };
  reader_->wait_out_writers(anywhere, report);
  report(0);
}

// Rows that the source lacks can be picked out only of a sink that can list its keys.
bool ChunkScan::needs_truncate() const {
  const bool is_mirror = context_.sink.sink->capabilities().mirrors_tables;
  if (job_.removal == Removal::Truncate) return true;
  if (job_.removal == Removal::None || (job_.removal == Removal::InMirrors && !is_mirror))
    return false;
  const SinkCopy copy = open_copy(context_.config, context_.survey, context_.sink, table_.shape->id,
                                  context_.sink_notes, cancel_.get_token());
  if (copy.has_source_keys) return false;
  if (!copy.rows || !copy.rows->is_shared()) return true;
  // The job must park while it is still at its start, or the fix would come too late to truncate.
  refuse_to_spare_if_required();
  return false;
}

void ChunkScan::truncate() {
  job_.step = CopyJob::Step::Rows;
  job_.has_truncated = true;
  Chunk chunk = new_chunk();
  chunk.rows->add({.op = Op::Truncate, .table = table_.shape.get()});
  next_ = Next::Rewait;
  post(std::move(chunk), true);
}

void ChunkScan::begin_rows() {
  job_.step = CopyJob::Step::Rows;
  next_ = job_.keys_file.empty() ? Next::Rows : Next::Listed;
  if (next_ == Next::Rows || keys_.unread) return;
  Spool listed{context_.config.source.spill_dir};
  for (KeyList list{context_.config.state_dir / job_.keys_file}; const auto key = list.next();)
    listed.add(*key);
  keys_.unread = std::move(listed);
}

void ChunkScan::read_in_order() {
  Chunk chunk = new_chunk();
  std::size_t found = 0;
  // One more event, for the chunk's load mark.
  chunk.rows->reserve(row_limit_ + 1);
  chunk.view = reader_->read_after(job_.cursor, job_.condition, row_limit_, [&](Row row) {
    // The rest is read again, in the next chunk.
    if (found++ == 0 || !chunk.rows->full(limits_))
      chunk.rows->add({.op = Op::Read, .table = table_.shape.get(), .new_row = row});
  });
  if (!chunk.view) return;
  const std::size_t kept = chunk.rows->rows();
  if (kept > 0) job_.cursor = pack(chunk.rows->events().back().new_row, table_.key);
  const bool is_last = found < row_limit_ && kept == found;
  if (is_last) job_.step = CopyJob::Step::Sweep;
  job_.rows += kept;
  const std::size_t fitting =
      kept * limits_.max_bytes / std::max<std::size_t>(chunk.rows->bytes(), 1) * 9 / 10;
  row_limit_ = std::clamp<std::size_t>(std::min(fitting, 4 * row_limit_), 1, limits_.max_rows);
  post(std::move(chunk));
  if (is_last) end_rows();
}

void ChunkScan::end_rows() {
  if (job_.removal != Removal::InMirrors && job_.removal != Removal::Everywhere) {
    next_ = Next::Finish;
  } else if (keys_.unread) {
    next_ = Next::Sweep;
  } else {
    next_ = Next::ListKeys;
    let_sink_catch_up();
  }
}

void ChunkScan::list_sink_keys() {
  const SinkCopy copy = open_copy(context_.config, context_.survey, context_.sink, table_.shape->id,
                                  context_.sink_notes, cancel_.get_token());
  next_ = copy.has_source_keys ? Next::Sweep : Next::Finish;
  if (!copy.has_source_keys) {
    if (copy.rows && copy.rows->is_shared()) spare_shared_rows();
    return;
  }
  Spool held{context_.config.source.spill_dir};
  copy.rows->scan([&](std::string_view id, Row) {
    if (is_key(id)) held.add(key_in_lookup_order(table_, id));
  });
  keys_.is_shared = copy.rows->is_shared();
  keys_.unread = std::move(held);
}

// A row that the source lacks may be another writer's. After drift it may as well be ours, and then
// the copy cannot be made right.
void ChunkScan::refuse_to_spare_if_required() const {
  if (!job_.required) return;
  throw shared_destination(table_.shape->name, context_.sink.sink->destination(),
                           "the source has lost rows, and others' cannot be told from them");
}

void ChunkScan::spare_shared_rows() {
  refuse_to_spare_if_required();
  log::info("sink {}: {} is shared there, so rows that the source lacks are left",
            context_.sink.name, table_.shape->name.text());
  has_spared_rows_ = true;
}

// The page stays at the front of the unsent pages until it has been dealt with.
std::vector<std::string> ChunkScan::next_page() {
  if (keys_.unsent.empty()) {
    std::vector<std::string>& page = keys_.unsent.emplace_back();
    for (std::optional<std::string_view> key;
         page.size() < kKeysPerLookup && keys_.unread && (key = keys_.unread->next());)
      page.emplace_back(*key);
  }
  return keys_.unsent.front();
}

bool ChunkScan::read_pending_keys(bool only_absent) {
  std::vector<std::string> page = next_page();
  const bool has_more = !page.empty();
  if (has_more && only_absent) {
    std::set<std::string> absent{page.begin(), page.end()};
    if (!reader_->read_keys(page, [&](Row row) { absent.erase(pack(row, table_.key)); }))
      return true;
    page.assign(absent.begin(), absent.end());
    if (!page.empty() && keys_.is_shared) spare_shared_rows();
  }
  if (page.empty() || has_spared_rows_ || read_keys(page)) {
    keys_.unsent.pop_front();
    return has_more;
  }
  const auto half = page.begin() + static_cast<std::ptrdiff_t>((page.size() + 1) / 2);
  keys_.unsent.front().assign(page.begin(), half);
  if (half != page.end()) keys_.unsent.emplace_back(half, page.end());
  return true;
}

// Posts a chunk for the page's keys. False if their rows do not fit in one, or must be read again.
bool ChunkScan::read_keys(std::vector<std::string>& page) {
  const Table& shape = *table_.shape;
  Batch found;
  found.enter({});
  std::set<std::string> absent{page.begin(), page.end()};
  bool fits = true;
  Chunk chunk = new_chunk();
  chunk.view = reader_->read_keys(page, [&](Row row) {
    fits = fits && (page.size() == 1 || !found.full(limits_));
    absent.erase(pack(row, table_.key));
    if (fits) found.add({.op = Op::Read, .is_read_by_key = true, .table = &shape, .new_row = row});
  });
  if (!chunk.view || !fits) return false;
  // The stream has the delete of a row that the sink knows by other columns.
  if (!deletes_by_source_key()) absent.clear();
  // Deletes first: a key that we asked for can equal one that came back spelled another way.
  std::vector<Value> row(shape.columns.size(), Value{Value::Kind::Absent});
  for (const std::string& key : absent) {
    const std::vector<Value> values = unpack(key);
    for (std::size_t i = 0; i < values.size(); ++i) row[table_.key.at(i)] = values[i];
    chunk.rows->add({.op = Op::Delete, .is_read_by_key = true, .table = &shape, .old_row = row});
  }
  for (const Event& event : found.events()) chunk.rows->add(event);
  if (next_ == Next::Listed) job_.rows += page.size();
  chunk.keys = std::move(page);
  post(std::move(chunk));
  return true;
}

bool ChunkScan::deletes_by_source_key() const {
  const Table& shape = *table_.shape;
  const ShapePlan plan = plan_shape(context_.sink.shape, shape, shape);
  return !plan.has_chosen_key || std::ranges::all_of(plan.shaped->key, [&](std::size_t shaped) {
    return std::ranges::count(shape.key, plan.origins[shaped].column) > 0;
  });
}

Chunk ChunkScan::new_chunk() {
  Chunk chunk{std::make_unique<Batch>()};
  chunk.rows->enter({.source = EventSource::Refresh});
  return chunk;
}

// Changes still on their way could bring back rows that are about to be removed.
void ChunkScan::let_sink_catch_up() {
  Chunk chunk = new_chunk();
  while (!chunk.view) chunk.view = reader_->read_keys({}, [](Row) {});
  post(std::move(chunk), true);
}

void ChunkScan::post(Chunk chunk, bool then_wait) {
  chunk.read_at = context_.runner.now();
  chunk.progress = job_;
  chunk.has_spared_rows = has_spared_rows_;
  if (job_.rate > 0)
    next_post_ = std::max(next_post_, chunk.read_at - 100ms) +
                 (Duration{1s} * chunk.rows->rows() / job_.rate);
  const std::scoped_lock lock{mutex_};
  ready_.push_back(std::move(chunk));
  awaits_durable_ = then_wait;
  context_.wakeup.notify();
}

}  // namespace tidemark
