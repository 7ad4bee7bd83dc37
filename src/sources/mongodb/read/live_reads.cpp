#include "sources/mongodb/read/live_reads.h"

#include "core/packed_row.h"
#include "sources/mongodb/client/replica_set.h"
#include "sources/mongodb/read/collection_rows.h"
#include "sources/ranges/ordered_log.h"

namespace tidemark::mongodb {
namespace {

Lsn committed_end(Connection& connection) {
  return Hello::of(connection).majority_write.offset().next();
}

class ChunkReader final : public TableReader {
 public:
  ChunkReader(SharedSurvey survey, TableId table, std::stop_token stop)
      : survey_{std::move(survey)},
        table_{table},
        connection_{survey_->source().endpoint, std::move(stop)} {}

  View read_after(const std::string& key, const std::string& condition, std::size_t limit,
                  const OnRow& on_row) override {
    return viewing([&](CollectionRows& rows) {
      rows.read({.after = key, .condition = condition, .limit = limit}, on_row);
    });
  }
  View read_keys(std::span<const std::string> keys, const OnRow& on_row) override {
    return viewing([&](CollectionRows& rows) { rows.read(keys, on_row); });
  }

  // Each read shows all that the stream has given, and an open transaction will be in the stream.
  void wait_out_writers(bool /*anywhere*/,
                        const std::function<void(std::size_t)>& /*on_wait*/) override {}
  Flushed flushed() override {
    return {Clock::now(), std::max(shown_, committed_end(connection_))};
  }
  std::uint64_t estimated_rows() override {
    return CollectionRows{connection_, *survey_, table_}.size().rows;
  }

 private:
  View viewing(const std::function<void(CollectionRows&)>& read) {
    CollectionRows rows{connection_, *survey_, table_, committed_end(connection_)};
    read(rows);
    shown_ = rows.upper_bound();
    return std::make_shared<ViewBetween>(rows.shown(), rows.upper_bound());
  }

  SharedSurvey survey_;
  TableId table_;
  Connection connection_;
  Lsn shown_;
};

class LaneLookups final : public Lookups {
 public:
  LaneLookups(SharedSurvey survey, std::stop_token stop)
      : survey_{std::move(survey)}, connection_{survey_->source().endpoint, std::move(stop)} {}

  std::optional<Row> complete(const Event& event, const std::vector<std::size_t>& holes) override {
    if (holes.empty()) return event.new_row;
    if (event.lookup == Lookup::Gone) return std::nullopt;
    packed_.clear();
    connection_.use([&](Connection& connection) {
      CollectionRows{connection, *survey_, event.table->id}.read(
          std::vector{pack(event.new_row.first(1))}, [this](Row row) { packed_ = pack(row); });
    });
    row_ = unpack(packed_);
    return row_.empty() ? std::nullopt : std::optional<Row>{row_};
  }

  // Every read waits for what the stream has given.
  void wait_until_visible(const std::vector<Xid>& /*xids*/) override {}
  // The config has no joined documents.
  void rebuild_documents(const Batch& /*changes*/, const Route& /*route*/,
                         const Output& /*out*/) override {}
  void build_documents(const Batch& /*keys*/, const Route& /*route*/,
                       const Output& /*out*/) override {}
  void close_if_old(Instant now) override { connection_.close_if_old(now); }

 private:
  SharedSurvey survey_;
  BriefConnection connection_;
  std::string packed_;
  std::vector<Value> row_;
};

class OutboxDeleter final : public RowDeleter {
 public:
  OutboxDeleter(SharedSurvey survey, const std::set<TableId>& outboxes, std::stop_token stop)
      : survey_{std::move(survey)}, connection_{survey_->source().endpoint, std::move(stop)} {
    for (const TableId table : outboxes) delete_rows(table, {});
  }

  // A primary has every commit that the stream has given.
  void remove(const std::map<TableId, std::vector<std::string>>& keys,
              const std::vector<Xid>& /*xids*/) override {
    for (const auto& [table, rows] : keys) delete_rows(table, rows);
  }
  void close_if_old(Instant now) override { connection_.close_if_old(now); }

 private:
  void delete_rows(TableId table, std::span<const std::string> keys) {
    connection_.use(
        [&](Connection& connection) { CollectionRows{connection, *survey_, table}.remove(keys); });
  }

  SharedSurvey survey_;
  BriefConnection connection_;
};

class LiveAudit final : public TableAudit {
 public:
  LiveAudit(SharedSurvey survey, TableId table, std::stop_token stop)
      : survey_{std::move(survey)},
        table_{table},
        connection_{survey_->source().endpoint, std::move(stop)} {}

  void scan(const OnRow& on_row) override { rows().read(KeyRange{}, on_row); }
  void look_up(const std::vector<std::string>& keys, const OnRow& on_row) override {
    rows().read(keys, on_row);
  }
  // The stream and reads alike show what a majority has.
  bool wait_until_stream_is_visible(Duration /*patience*/) override { return true; }

 private:
  CollectionRows rows() { return {connection_, *survey_, table_, committed_end(connection_)}; }

  SharedSurvey survey_;
  TableId table_;
  Connection connection_;
};

}  // namespace

std::unique_ptr<TableReader> make_table_reader(SharedSurvey survey, TableId table,
                                               std::stop_token stop) {
  return std::make_unique<ChunkReader>(std::move(survey), table, std::move(stop));
}

std::unique_ptr<Lookups> make_lookups(SharedSurvey survey, std::stop_token stop) {
  return std::make_unique<LaneLookups>(std::move(survey), std::move(stop));
}

std::unique_ptr<RowDeleter> make_row_deleter(SharedSurvey survey, const std::set<TableId>& outboxes,
                                             std::stop_token stop) {
  return std::make_unique<OutboxDeleter>(std::move(survey), outboxes, std::move(stop));
}

std::unique_ptr<TableAudit> make_table_audit(SharedSurvey survey, TableId table,
                                             std::stop_token stop) {
  return std::make_unique<LiveAudit>(std::move(survey), table, std::move(stop));
}

}  // namespace tidemark::mongodb
