#include "sources/mysql/read/live_reads.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/packed_row.h"
#include "os/wait.h"
#include "sources/documents/document_builder.h"
#include "sources/documents/document_refresher.h"
#include "sources/mysql/read/document_queries.h"
#include "sources/mysql/read/table_rows.h"
#include "sources/ranges/ordered_log.h"

namespace tidemark::mysql {
namespace {

using SharedSurvey = std::shared_ptr<const MySqlSurvey>;

// A commit that waits for a replica is in the binlog, and not yet visible.
bool wait_out_commits(Connection& sql, Instant deadline, const std::stop_token& stop) {
  const Lsn begun = begun_transactions(sql).boundary();
  while (visible_transactions(sql, stop).boundary() <
         std::min(begun, begun_transactions(sql).boundary())) {
    if (Clock::now() > deadline) return false;
    sleep_or_cancel(std::chrono::milliseconds{2}, stop);
  }
  return true;
}

class ChunkReader final : public TableReader {
 public:
  ChunkReader(SharedSurvey survey, TableId table, std::stop_token stop)
      : survey_{std::move(survey)},
        table_{table},
        stop_{std::move(stop)},
        sql_{survey_->source().endpoint, stop_, kPatienceForRows},
        rows_{*survey_, table} {}

  View read_after(const std::string& key, const std::string& condition, std::size_t limit,
                  const OnRow& on_row) override {
    return viewing(
        [&] { rows_.read(sql_, {.after = key, .condition = condition, .limit = limit}, on_row); });
  }

  View read_keys(std::span<const std::string> keys, const OnRow& on_row) override {
    return viewing([&] { rows_.read(sql_, keys, on_row); });
  }

  // A transaction that is still open will be in the stream, so only commits are waited for.
  void wait_out_writers(bool /*anywhere*/,
                        const std::function<void(std::size_t)>& /*on_wait*/) override {
    wait_out_commits(sql_, Instant::max(), stop_);
  }

  Flushed flushed() override { return {Clock::now(), begun_transactions(sql_).boundary()}; }
  std::uint64_t estimated_rows() override {
    return guess_size(sql_, survey_->table_read_for(table_).name).rows;
  }

 private:
  View viewing(const std::function<void()>& read) {
    const Lsn before = visible_transactions(sql_, stop_).boundary();
    read();
    return std::make_shared<ViewBetween>(before, begun_transactions(sql_).boundary());
  }

  SharedSurvey survey_;
  TableId table_;
  std::stop_token stop_;
  Connection sql_;
  TableRows rows_;
};

class LaneLookups final : public Lookups {
 public:
  LaneLookups(SharedSurvey survey, std::stop_token stop)
      : survey_{std::move(survey)},
        stop_{std::move(stop)},
        sql_{survey_->source().endpoint, stop_},
        documents_{*survey_->config, joined_documents(survey_->documents),
                   [this] { return open_document_queries(*survey_, stop_); }} {}

  // The binlog leaves no value out, so this only ever looks a whole row up.
  std::optional<Row> complete(const Event& event, const std::vector<std::size_t>& holes) override {
    if (holes.empty()) return event.new_row;
    const SurveyedTable& table = survey_->tables[event.table->id];
    if (table.key.empty() || table.is_document() || table.gone_at ||
        !is_same_shape(*event.table, *table.shape))
      throw UnusableChange{event.table->name, fmt::format("a row of {} cannot be read again",
                                                          event.table->name.text())};
    packed_.clear();
    TableRows{*survey_, event.table->id}.read(sql_.get(),
                                              std::vector{pack(event.new_row, table.key)},
                                              [this](Row row) { packed_ = pack(row); });
    row_ = unpack(packed_);
    return row_.empty() ? std::nullopt : std::optional<Row>{row_};
  }

  void wait_until_visible(const std::vector<Xid>& xids) override {
    mysql::wait_until_visible(sql_.get(), xids, stop_);
  }
  void rebuild_documents(const Batch& changes, const Route& route, const Output& out) override {
    documents_.refresh(changes, route, out);
  }
  void build_documents(const Batch& keys, const Route& route, const Output& out) override {
    documents_.build_listed(keys, route, out);
  }

  void close_if_old(Instant now) override {
    sql_.close_if_old(now);
    documents_.close_if_old(now);
  }

 private:
  SharedSurvey survey_;
  std::stop_token stop_;
  BriefConnection sql_;
  DocumentRefresher documents_;
  std::string packed_;
  std::vector<Value> row_;
};

class OutboxDeleter final : public RowDeleter {
 public:
  OutboxDeleter(SharedSurvey survey, const std::set<TableId>& outboxes, std::stop_token stop)
      : survey_{std::move(survey)},
        stop_{std::move(stop)},
        sql_{survey_->source().endpoint, stop_} {
    if (survey_->server.is_replica(sql_.get()))
      throw StopError{"outbox rows cannot be deleted on a replica",
                      "remove delete_rows under [outbox], or read from the primary"};
    for (const TableId table : outboxes) delete_rows(table, {});
  }

  void remove(const std::map<TableId, std::vector<std::string>>& keys,
              const std::vector<Xid>& xids) override {
    // Until then the delete would find no row.
    wait_until_visible(sql_.get(), xids, stop_);
    for (const auto& [table, rows] : keys) delete_rows(table, rows);
  }

  void close_if_old(Instant now) override { sql_.close_if_old(now); }

 private:
  void delete_rows(TableId table, std::span<const std::string> keys) {
    const std::string name = backquoted(survey_->tables[table].shape->name);
    // Under READ COMMITTED it locks no gaps, which the application's inserts would wait for.
    sql_.get().query("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED");
    try {
      sql_.get().query(
          fmt::format("DELETE FROM {} WHERE {}", name,
                      keys.empty() ? "FALSE" : TableRows{*survey_, table}.keys().any_of(keys)));
    } catch (const ServerError& error) {
      if (!error.is_denial()) throw RetryError{error.message()};
      const Problem lack = survey_->server.lack_of("DELETE", name);
      throw StopError{lack.cause, lack.fix};
    }
  }

  SharedSurvey survey_;
  std::stop_token stop_;
  BriefConnection sql_;
};

class LiveAudit final : public TableAudit {
 public:
  LiveAudit(SharedSurvey survey, TableId table, std::stop_token stop)
      : survey_{std::move(survey)},
        table_{survey_->tables[table]},
        stop_{std::move(stop)},
        sql_{survey_->source().endpoint, stop_, kPatienceForRows},
        rows_{*survey_, table} {}

  void scan(const OnRow& on_row) override {
    constexpr std::size_t kRowsPerRead = 10'000;
    KeyRange range{.limit = kRowsPerRead};
    for (std::size_t count = kRowsPerRead; count == kRowsPerRead;) {
      count = 0;
      std::string last;
      with_documents(on_row, [&](const OnRow& on_read) {
        rows_.read(sql_, range, [&](Row row) {
          if (!table_.key.empty() && ++count == kRowsPerRead) last = pack(row, table_.key);
          on_read(row);
        });
      });
      range.after = last;
    }
  }

  void look_up(const std::vector<std::string>& keys, const OnRow& on_row) override {
    with_documents(on_row, [&](const OnRow& on_read) { rows_.read(sql_, keys, on_read); });
  }

  bool wait_until_stream_is_visible(Duration patience) override {
    return wait_out_commits(sql_, Clock::now() + patience, stop_);
  }

 private:
  void with_documents(const OnRow& on_row, const std::function<void(const OnRow&)>& read) {
    const Document* const document = survey_->document(table_.shape->id);
    if (document == nullptr) {
      read(on_row);
      return;
    }
    Spool keys{survey_->source().spill_dir};
    read([&](Row row) { keys.add(pack(row, table_.key)); });
    DocumentBuilder{*open_document_queries(*survey_, stop_), survey_->source().spill_dir}.build(
        *document, keys, [&](Op op, Row row) {
          if (op == Op::Read) on_row(row);
        });
  }

  SharedSurvey survey_;
  const SurveyedTable& table_;
  std::stop_token stop_;
  Connection sql_;
  TableRows rows_;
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

}  // namespace tidemark::mysql
