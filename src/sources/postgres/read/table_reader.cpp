#include <fmt/core.h>

#include "sources/postgres/read/keyed_reader.h"
#include "sources/postgres/read/live_readers.h"

namespace tidemark::postgres {
namespace {

using namespace std::chrono_literals;

class SnapshotView final : public ReadView {
 public:
  explicit SnapshotView(KeyedReader::Reading reading) : reading_{std::move(reading)} {}

  [[nodiscard]] bool surely_shows(Xid xid, Lsn commit) const override {
    return commit < reading_.upper_bound && reading_.snapshot.shows(xid);
  }
  [[nodiscard]] Lsn upper_bound() const override { return reading_.upper_bound; }

 private:
  KeyedReader::Reading reading_;
};

class KeyedTableReader final : public TableReader {
 public:
  KeyedTableReader(std::shared_ptr<const PostgresSurvey> survey, TableId table,
                   std::stop_token stop)
      : survey_{std::move(survey)},
        table_{survey_->schema().tables[table]},
        stop_{std::move(stop)},
        reader_{survey_->endpoint(), table_, stop_} {
    // From here on the reader itself notices.
    if (survey_->tables_changed()(reader_.connection()))
      throw RetryError{"the tables have changed"};
  }

  View read_after(const std::string& key, const std::string& condition, std::size_t limit,
                  const OnRow& on_row) override {
    const auto read = [&] {
      return view_of(reader_.read_after(key, condition, limit, widened(on_row)));
    };
    return condition.empty() ? unless_gone(read) : read();
  }

  View read_keys(std::span<const std::string> keys, const OnRow& on_row) override {
    return unless_gone([&] { return view_of(reader_.read_keys(keys, widened(on_row))); });
  }

  void wait_out_writers(bool anywhere, const std::function<void(std::size_t)>& on_wait) override {
    const auto go_on = [&](std::size_t writers) {
      on_wait(writers);
      return true;
    };
    postgres::wait_out_writers(reader_.connection(), table_, anywhere, go_on, stop_);
  }

  // A commit made with synchronous_commit off is flushed within three of the WAL writer's rounds.
  Flushed flushed() override {
    const Instant asked = Clock::now();
    const Result wal = reader_.connection().query(fmt::format(
        "SELECT {}, extract(epoch FROM current_setting('wal_writer_delay')::interval * 3000)::int",
        kFlushedWalEnd));
    return {asked - (1ms * wal.front().number<int>(1)) - 100ms, wal.front().lsn(0)};
  }

  std::uint64_t estimated_rows() override { return reader_.estimated_rows(); }

  // The next survey finds out what has become of the table.
  template <typename Work>
  static auto unless_gone(Work work) -> decltype(work()) {
    try {
      return work();
    } catch (const SqlError& error) {
      if (error.sqlstate() != kUndefinedTable && error.sqlstate() != kUndefinedColumn) throw;
      throw RetryError{error.message()};
    }
  }

 private:
  static View view_of(std::optional<KeyedReader::Reading> reading) {
    return reading ? std::make_shared<SnapshotView>(std::move(*reading)) : nullptr;
  }

  // Of a document only its root's key is read.
  [[nodiscard]] OnRow widened(const OnRow& on_row) const {
    if (!table_.is_document()) return on_row;
    return [&on_row, &key = survey_->tables[table_.shape->id].key,
            row = std::vector<Value>(table_.shape->columns.size(), Value{Value::Kind::Absent})](
               Row scanned) mutable {
      for (std::size_t i = 0; i < scanned.size(); ++i) row[key[i]] = scanned[i];
      on_row(row);
    };
  }

  std::shared_ptr<const PostgresSurvey> survey_;
  const SourceTable& table_;
  std::stop_token stop_;
  KeyedReader reader_;
};

}  // namespace

std::unique_ptr<TableReader> make_table_reader(std::shared_ptr<const PostgresSurvey> survey,
                                               TableId table, std::stop_token stop) {
  return KeyedTableReader::unless_gone([&] {
    return std::make_unique<KeyedTableReader>(std::move(survey), table, std::move(stop));
  });
}

}  // namespace tidemark::postgres
