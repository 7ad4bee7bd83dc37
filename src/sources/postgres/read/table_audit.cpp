#include <fmt/core.h>

#include "core/packed_row.h"
#include "sources/documents/document_builder.h"
#include "sources/postgres/documents/postgres_queries.h"
#include "sources/postgres/read/chunk_rows.h"
#include "sources/postgres/read/keyed_reader.h"
#include "sources/postgres/read/live_readers.h"

namespace tidemark::postgres {
namespace {

class LiveAudit final : public TableAudit {
 public:
  LiveAudit(std::shared_ptr<const PostgresSurvey> survey, TableId table, std::stop_token stop)
      : survey_{std::move(survey)},
        table_{survey_->schema().tables[table]},
        document_{document_of(survey_->schema(), table)},
        stop_{std::move(stop)} {}

  void scan(const OnRow& on_row) override {
    SnapshotReader reader{survey_->endpoint(), std::nullopt, survey_->schema().catalog, stop_};
    for (const Chunk& chunk : reader.plan({&table_}, 1, {}))
      read_chunk_rows(survey_->config(), survey_->schema(), reader, chunk, stop_, on_row);
  }

  void look_up(const std::vector<std::string>& keys, const OnRow& on_row) override {
    const std::filesystem::path& scratch_dir = survey_->config().source.spill_dir;
    KeyedReader reader{survey_->endpoint(), table_, stop_};
    Spool roots{scratch_dir};
    if (!reader.read_keys(
            keys, [&](Row row) { document_ == nullptr ? on_row(row) : roots.add(pack(row)); }))
      throw RetryError{fmt::format("{} was rewritten", table_.shape->name.text())};
    if (document_ == nullptr) return;
    PostgresQueries queries{survey_->endpoint(), stop_};
    DocumentBuilder{queries, scratch_dir}.build(*document_, roots, [&](Op op, Row row) {
      if (op == Op::Read) on_row(row);
    });
  }

  // A commit that waits for a synchronous standby is in the stream, and not yet visible.
  bool wait_until_stream_is_visible(Duration patience) override {
    Connection sql{survey_->endpoint(), Connection::Mode::Sql, stop_};
    if (sql.query("SHOW synchronous_standby_names").front().text(0).empty()) return true;
    const Instant deadline = Clock::now() + patience;
    const auto go_on = [deadline](std::size_t) { return Clock::now() < deadline; };
    return wait_out_writers(sql, table_, document_ != nullptr, go_on, stop_);
  }

 private:
  std::shared_ptr<const PostgresSurvey> survey_;
  const SourceTable& table_;
  const Document* document_;
  std::stop_token stop_;
};

}  // namespace

std::unique_ptr<TableAudit> make_table_audit(std::shared_ptr<const PostgresSurvey> survey,
                                             TableId table, std::stop_token stop) {
  return std::make_unique<LiveAudit>(std::move(survey), table, std::move(stop));
}

}  // namespace tidemark::postgres
