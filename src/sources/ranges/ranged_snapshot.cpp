#include "sources/ranges/ranged_snapshot.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "core/numbers.h"
#include "core/packed_row.h"

namespace tidemark {
namespace {

using Piece = Snapshot::Piece;

constexpr std::size_t kRowsPerRange = 50'000;
constexpr std::size_t kMostPiecesAhead = 2;

class RangedSnapshot final : public Snapshot {
 public:
  RangedSnapshot(std::unique_ptr<const RangeSource> source, const Survey& survey,
                 const Config& config, SnapshotRequest request)
      : source_{std::move(source)},
        survey_{survey},
        config_{config},
        request_{std::move(request)},
        pass_on_stop_{request_.stop, [this] { cancel_.request_stop(); }},
        leader_{[this] { guarded([this] { lead(); }); }} {}
  RangedSnapshot(const RangedSnapshot&) = delete;
  RangedSnapshot& operator=(const RangedSnapshot&) = delete;
  ~RangedSnapshot() override { cancel_.request_stop(); }

  Status status() override {
    const std::scoped_lock lock{mutex_};
    if (failure_) std::rethrow_exception(failure_);
    return status_;
  }

  std::optional<Piece> take() override {
    const std::scoped_lock lock{mutex_};
    if (failure_) std::rethrow_exception(failure_);
    if (pieces_.empty()) return std::nullopt;
    Piece piece = std::move(pieces_.front());
    pieces_.pop_front();
    has_room_.notify_all();
    return piece;
  }

  void still_wanted() override {}

 private:
  // The ranges of one table that have been handed out, and are not behind its checkpoint yet.
  struct Progress {
    struct Range {
      // The range's last key. Empty for the table's final range.
      std::string through;
      bool is_read = false;
    };

    std::deque<Range> ranges;
    std::uint64_t unread_bytes = 0;
    std::uint64_t bytes_per_range = 0;
  };
  struct Job {
    TableId table;
    KeyRange range;
  };

  void guarded(const std::function<void()>& work) try { work(); } catch (...) {
    const std::scoped_lock lock{mutex_};
    if (!failure_) failure_ = std::current_exception();
    cancel_.request_stop();
    request_.wakeup->notify();
  }

  void lead() {
    std::vector<TableId> exact;
    for (const auto& [table, cursor] : request_.tables) {
      if (request_.exact_tables.contains(table) && !survey_.tables[table].is_document()) {
        exact.push_back(table);
      } else {
        unplanned_[table] = cursor;
      }
    }
    RangeSource::Start start = source_->start(request_, exact, cancel_.get_token());
    Status found{.point = start.point};
    for (const auto& [table, size] : start.sizes) {
      found.total_bytes += size.bytes;
      progress_[table] = {
          {}, size.bytes, size.bytes * kRowsPerRange / std::max<std::uint64_t>(size.rows, 1)};
    }
    {
      const std::scoped_lock lock{mutex_};
      status_ = found;
      request_.wakeup->notify();
    }
    for (auto& [table, rows] : start.exact_rows) {
      std::unique_ptr<Batch> batch = new_batch();
      while (const auto row = rows.next()) add_row(table, unpack(*row), batch);
      post_rows(table, std::move(batch));
      post({.kind = Piece::Kind::End, .table = table, .bytes = progress_.at(table).unread_bytes});
    }
    for (const TableId table : exact) {
      if (!start.exact_rows.contains(table))
        post({.kind = Piece::Kind::Abandoned, .table = table, .cursor = start.obstacle});
    }
    std::vector<std::jthread> workers;
    while (workers.size() < request_.workers && exact.size() < request_.tables.size())
      workers.emplace_back([this, point = start.point] { guarded([&] { work(point); }); });
  }

  void work(Lsn point) {
    const std::unique_ptr<RangeSource::Reader> reader =
        source_->connect(point, cancel_.get_token());
    while (const std::optional<Job> job = next_job(*reader)) {
      read_range(*reader, *job);
      finish(*job);
    }
  }

  std::optional<Job> next_job(RangeSource::Reader& reader) {
    const std::scoped_lock planning{planning_};
    if (unplanned_.empty()) return std::nullopt;
    const auto next = unplanned_.begin();
    const std::string through = end_of_range(reader, next->first, next->second);
    Job job{next->first, {std::exchange(next->second, through), through}};
    if (through.empty()) unplanned_.erase(next);
    const std::scoped_lock lock{mutex_};
    progress_.at(job.table).ranges.push_back({through});
    return job;
  }

  // Counting a range's rows costs the server a tenth of reading them. So for a key that is a
  // number, the next few ranges are given the same width.
  std::string end_of_range(RangeSource::Reader& reader, TableId table, const std::string& after) {
    constexpr int kRangesOfOneWidth = 8;
    const SurveyedTable& surveyed = survey_.tables[table];
    const auto number_in = [&](const std::string& key) -> std::optional<std::uint64_t> {
      if (key.empty() || surveyed.key.size() != 1 ||
          surveyed.shape->columns[surveyed.key[0]].type->kind != TypeKind::Integer)
        return std::nullopt;
      return parse_integer<std::uint64_t>(unpack(key)[0].text());
    };
    const std::optional<std::uint64_t> first = number_in(after);
    if (first && guesses_left_ > 0 && *first < UINT64_MAX - width_) {
      --guesses_left_;
      const std::string last = std::to_string(*first + width_);
      return pack(std::array{Value{last}});
    }
    std::string through = reader.key_further(table, after, kRowsPerRange);
    const std::optional<std::uint64_t> last = number_in(through);
    width_ = first && last ? *last - *first : 0;
    guesses_left_ = width_ > 0 ? kRangesOfOneWidth - 1 : 0;
    return through;
  }

  // A read never waits for room, so what does not fit in a batch is read again.
  void read_range(RangeSource::Reader& reader, Job job) {
    const BatchLimits& limits = config_.batch;
    const SurveyedTable& table = survey_.tables[job.table];
    job.range.limit = std::min<std::size_t>(limits.max_rows, 500);
    for (bool has_more = true; has_more;) {
      std::unique_ptr<Batch> batch = new_batch();
      batch->reserve(job.range.limit);
      std::size_t found = 0;
      reader.read(job.table, job.range, [&](Row row) {
        if (found++ == 0 || !batch->full(limits))
          batch->add({.op = Op::Read, .table = table.shape.get(), .new_row = row});
      });
      const std::size_t kept = batch->rows();
      has_more = found == job.range.limit || kept < found;
      if (kept > 0) job.range.after = pack(batch->events().back().new_row, table.key);
      job.range.limit = std::clamp<std::size_t>(
          kept * limits.max_bytes / std::max<std::size_t>(batch->bytes(), 1) * 9 / 10, 1,
          limits.max_rows);
      post_rows(job.table,
                table.is_document() ? documents_for(reader, job.table, *batch) : std::move(batch));
    }
  }

  // Builds the documents of these root rows. Posts each full batch, and returns the last, partial
  // one.
  std::unique_ptr<Batch> documents_for(RangeSource::Reader& reader, TableId table,
                                       const Batch& roots) {
    Spool keys{config_.source.spill_dir};
    for (const Event& root : roots.events())
      keys.add(pack(root.new_row, survey_.tables[table].key));
    std::unique_ptr<Batch> batch = new_batch();
    reader.build_documents(table, keys, [&](Row row) { add_row(table, row, batch); });
    return batch;
  }

  void finish(const Job& job) {
    const std::scoped_lock lock{mutex_};
    Progress& progress = progress_.at(job.table);
    std::ranges::find(progress.ranges, job.range.through, &Progress::Range::through)->is_read =
        true;
    for (; !progress.ranges.empty() && progress.ranges.front().is_read;
         progress.ranges.pop_front()) {
      const std::string& cursor = progress.ranges.front().through;
      const std::uint64_t bytes = cursor.empty()
                                      ? progress.unread_bytes
                                      : std::min(progress.unread_bytes, progress.bytes_per_range);
      progress.unread_bytes -= bytes;
      pieces_.push_back({cursor.empty() ? Piece::Kind::End : Piece::Kind::Checkpoint, job.table,
                         nullptr, cursor, bytes});
    }
    request_.wakeup->notify();
  }

  static std::unique_ptr<Batch> new_batch() {
    auto batch = std::make_unique<Batch>();
    batch->enter({.source = EventSource::Snapshot});
    return batch;
  }

  void add_row(TableId table, Row row, std::unique_ptr<Batch>& batch) {
    batch->add({.op = Op::Read, .table = survey_.tables[table].shape.get(), .new_row = row});
    if (batch->full(config_.batch)) post_rows(table, std::exchange(batch, new_batch()));
  }

  void post_rows(TableId table, std::unique_ptr<Batch> rows) {
    if (!rows->empty()) post({.table = table, .rows = std::move(rows)});
  }

  void post(Piece piece) {
    std::unique_lock lock{mutex_};
    if (!has_room_.wait(lock, cancel_.get_token(),
                        [this] { return pieces_.size() < kMostPiecesAhead; }))
      throw Cancelled{};
    pieces_.push_back(std::move(piece));
    request_.wakeup->notify();
  }

  std::unique_ptr<const RangeSource> source_;
  const Survey& survey_;
  const Config& config_;
  SnapshotRequest request_;
  std::stop_source cancel_;
  std::stop_callback<std::function<void()>> pass_on_stop_;

  std::mutex planning_;
  // Tables with ranges left to hand out, each with the key after which its next range begins.
  std::map<TableId, std::string> unplanned_;
  // The guessed range width for the first table of `unplanned_`: see end_of_range().
  std::uint64_t width_ = 0;
  int guesses_left_ = 0;

  std::mutex mutex_;
  std::condition_variable_any has_room_;
  Status status_;
  std::map<TableId, Progress> progress_;
  std::deque<Piece> pieces_;
  std::exception_ptr failure_;
  std::jthread leader_;
};

}  // namespace

std::unique_ptr<Snapshot> make_ranged_snapshot(std::unique_ptr<const RangeSource> source,
                                               const Survey& survey, const Config& config,
                                               SnapshotRequest request) {
  return std::make_unique<RangedSnapshot>(std::move(source), survey, config, std::move(request));
}

}  // namespace tidemark
