#include "sources/documents/document_refresher.h"
#include "sources/postgres/documents/postgres_queries.h"
#include "sources/postgres/read/live_readers.h"
#include "sources/postgres/read/row_reader.h"

namespace tidemark::postgres {
namespace {

class LaneLookups final : public Lookups {
 public:
  LaneLookups(std::shared_ptr<const PostgresSurvey> survey, std::stop_token stop)
      : survey_{std::move(survey)},
        stop_{std::move(stop)},
        rows_{survey_->endpoint(), stop_},
        documents_{survey_->config(), joined_documents(survey_->schema().documents), [this] {
                     return std::make_unique<PostgresQueries>(survey_->endpoint(), stop_);
                   }} {}

  std::optional<Row> complete(const Event& event, const std::vector<std::size_t>& holes) override {
    return rows_.complete(event, holes);
  }
  LastWriter last_writer(const Event& event) override { return rows_.last_writer(event); }
  void wait_until_visible(const std::vector<Xid>& xids) override {
    postgres::wait_until_visible(rows_.connection().get(), xids, stop_);
  }
  void rebuild_documents(const Batch& changes, const Route& route, const Output& out) override {
    documents_.refresh(changes, route, out);
  }
  void build_documents(const Batch& keys, const Route& route, const Output& out) override {
    documents_.build_listed(keys, route, out);
  }
  void close_if_old(Instant now) override {
    rows_.connection().close_if_old(now);
    documents_.close_if_old(now);
  }

 private:
  std::shared_ptr<const PostgresSurvey> survey_;
  std::stop_token stop_;
  RowReader rows_;
  DocumentRefresher documents_;
};

}  // namespace

std::unique_ptr<Lookups> make_lookups(std::shared_ptr<const PostgresSurvey> survey,
                                      std::stop_token stop) {
  return std::make_unique<LaneLookups>(std::move(survey), std::move(stop));
}

}  // namespace tidemark::postgres
