#include "sources/mysql/read/table_snapshot.h"

#include <ranges>

#include "sources/documents/document_builder.h"
#include "sources/mysql/read/document_queries.h"
#include "sources/mysql/read/exact_read.h"
#include "sources/mysql/read/table_rows.h"

namespace tidemark::mysql {
namespace {

class RangeReader final : public RangeSource::Reader {
 public:
  RangeReader(const MySqlSurvey& survey, std::stop_token stop)
      : survey_{survey},
        stop_{std::move(stop)},
        sql_{survey.source().endpoint, stop_, kPatienceForRows} {}

  std::string key_further(TableId table, const std::string& after, std::size_t rows) override {
    return rows_of(table).key_further(sql_, after, rows);
  }
  void read(TableId table, const KeyRange& range, const RangeSource::OnRow& on_row) override {
    rows_of(table).read(sql_, range, on_row);
  }
  void build_documents(TableId table, Spool& keys, const RangeSource::OnRow& on_row) override {
    DocumentBuilder{*open_document_queries(survey_, stop_), survey_.source().spill_dir}.build(
        *survey_.document(table), keys, [&](Op op, Row row) {
          if (op == Op::Read) on_row(row);
        });
  }

 private:
  TableRows& rows_of(TableId table) {
    return std::exchange(table_, table) == table && rows_ ? *rows_ : rows_.emplace(survey_, table);
  }

  const MySqlSurvey& survey_;
  std::stop_token stop_;
  Connection sql_;
  TableId table_ = 0;
  std::optional<TableRows> rows_;
};

class MySqlRanges final : public RangeSource {
 public:
  explicit MySqlRanges(std::shared_ptr<const MySqlSurvey> survey) : survey_{std::move(survey)} {}

  [[nodiscard]] Start start(const SnapshotRequest& request, const std::vector<TableId>& exact,
                            const std::stop_token& stop) const override {
    Start start{.obstacle = "the source is busy, so tables without a key are loaded one at a time"};
    {
      Connection sql{survey_->source().endpoint, stop};
      sql.require_server(survey_->server.identity());
      for (const TableId table : request.tables | std::views::keys)
        start.sizes[table] = guess_size(sql, survey_->table_read_for(table).name);
      start.point = request.start ? request.start->checkpoint().offset
                                  : visible_transactions(sql, stop).boundary();
    }
    if (exact.empty()) return start;
    ExactRead read = read_exactly(*survey_, exact, stop);
    start.point = read.point;
    start.exact_rows = std::move(read.tables);
    return start;
  }

  [[nodiscard]] std::unique_ptr<Reader> connect(Lsn /*point*/,
                                                const std::stop_token& stop) const override {
    return std::make_unique<RangeReader>(*survey_, stop);
  }

 private:
  std::shared_ptr<const MySqlSurvey> survey_;
};

}  // namespace

std::unique_ptr<Snapshot> make_snapshot(const std::shared_ptr<const MySqlSurvey>& survey,
                                        SnapshotRequest request) {
  return make_ranged_snapshot(std::make_unique<MySqlRanges>(survey), *survey, *survey->config,
                              std::move(request));
}

}  // namespace tidemark::mysql
