#include "sources/mongodb/read/collection_ranges.h"

#include <ranges>

#include "core/packed_row.h"
#include "sources/mongodb/client/replica_set.h"
#include "sources/mongodb/read/collection_rows.h"

namespace tidemark::mongodb {
namespace {

class RangeReader final : public RangeSource::Reader {
 public:
  RangeReader(const MongoSurvey& survey, Lsn point, const std::stop_token& stop)
      : survey_{survey}, point_{point}, connection_{survey.source().endpoint, stop} {}

  std::string key_further(TableId table, const std::string& after, std::size_t rows) override {
    return CollectionRows{connection_, survey_, table, point_}.key_further(after, rows);
  }
  void read(TableId table, const KeyRange& range, const RangeSource::OnRow& on_row) override {
    CollectionRows{connection_, survey_, table, point_}.read(range, on_row);
  }

 private:
  const MongoSurvey& survey_;
  Lsn point_;
  Connection connection_;
};

class CollectionRanges final : public RangeSource {
 public:
  explicit CollectionRanges(std::shared_ptr<const MongoSurvey> survey)
      : survey_{std::move(survey)} {}

  // What must be exact is spooled at once, since the source will not wait for a slow sink.
  [[nodiscard]] Start start(const SnapshotRequest& request, const std::vector<TableId>& exact,
                            const std::stop_token& stop) const override {
    Connection connection{survey_->source().endpoint, stop};
    Start start{
        request.start && exact.empty()
            ? request.start->checkpoint().offset
            : std::max(survey_->reached(), Hello::of(connection).majority_write.offset().next())};
    for (const TableId table : request.tables | std::views::keys)
      start.sizes[table] = CollectionRows{connection, *survey_, table}.size();
    for (const TableId table : exact) {
      Spool& rows = start.exact_rows.emplace(table, survey_->source().spill_dir).first->second;
      CollectionRows{connection, *survey_, table}.read_as_of(ClusterTime::before(start.point),
                                                             [&](Row row) { rows.add(pack(row)); });
    }
    return start;
  }

  [[nodiscard]] std::unique_ptr<Reader> connect(Lsn point,
                                                const std::stop_token& stop) const override {
    return std::make_unique<RangeReader>(*survey_, point, stop);
  }

 private:
  std::shared_ptr<const MongoSurvey> survey_;
};

}  // namespace

std::unique_ptr<RangeSource> make_collection_ranges(std::shared_ptr<const MongoSurvey> survey) {
  return std::make_unique<CollectionRanges>(std::move(survey));
}

}  // namespace tidemark::mongodb
