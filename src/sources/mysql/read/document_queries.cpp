#include "sources/mysql/read/document_queries.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/packed_row.h"
#include "sources/mysql/read/table_rows.h"
#include "sources/mysql/survey/documents.h"

namespace tidemark::mysql {
namespace {

class MySqlDocumentQueries final : public DocumentQueries {
 public:
  MySqlDocumentQueries(const MySqlSurvey& survey, std::stop_token stop)
      : survey_{survey},
        stop_{std::move(stop)},
        sql_{survey.source().endpoint, stop_, kPatienceForRows} {
    sql_.query("SET SESSION TRANSACTION READ ONLY");
  }

  void select(const JoinedDocument& joined, std::span<const std::string> keys,
              const OnRow& on_row) override {
    const Document& document = *survey_.document(joined.shape->id);
    SelectedRows rows{document.types, *survey_.charsets};
    run(
        with_keys(document.config->query, TableRows{survey_, joined.shape->id}.keys().list(keys)),
        [&](Row row) { on_row(rows.spell(row)); },
        [&](const std::vector<Field>& fields) {
          const auto origin = [](const Field& field) {
            return std::tie(field.name, field.origin_table, field.origin_column, field.collation);
          };
          if (std::ranges::equal(fields, document.fields, {}, origin, origin)) return;
          throw RetryError{
              fmt::format("the columns of document {} have changed", document.shape->name.text())};
        });
    // A result does not show that two columns have traded names.
    for (const auto& link : document.links) TableRows{survey_, link.first}.require_unaltered(sql_);
  }

  void follow(const DocumentLink& link, std::span<const std::string> values,
              const OnRow& on_key) override {
    std::optional<SelectedRows> rows;
    run(
        with_keys(link.query, KeySql{survey_.catalog.at(link.table), link.columns}.list(values)),
        [&](Row row) { on_key(rows.value().spell(row)); },
        [&](const std::vector<Field>& fields) {
          std::vector<ColumnType> types(fields.size());
          std::ranges::transform(fields, types.begin(), [&](const Field& field) {
            return type_of_field(field, *survey_.charsets);
          });
          rows.emplace(std::move(types), *survey_.charsets);
        });
  }

  void list_keys(const JoinedDocument& document, const OnRow& on_key) override {
    std::vector<Value> key(document.root_key.size());
    TableRows{survey_, document.shape->id}.read(sql_, KeyRange{}, [&](Row row) {
      for (std::size_t i = 0; i < key.size(); ++i) key[i] = row[document.root_key[i]];
      on_key(key);
    });
  }

  void wait_until_visible(const std::vector<Xid>& xids) override {
    mysql::wait_until_visible(sql_, xids, stop_);
  }

 private:
  void run(const std::string& query, const OnRow& on_row,
           const std::function<void(const std::vector<Field>&)>& on_fields) try {
    sql_.each(query, on_row, on_fields);
  } catch (const ServerError& error) {
    if (survey_.has_changed(sql_)) throw RetryError{"the source's tables have changed"};
    throw StopError{fmt::format("a query under [documents] fails: {}", error.message()),
                    "correct it, or the data that it trips over"};
  }

  const MySqlSurvey& survey_;
  std::stop_token stop_;
  Connection sql_;
};

}  // namespace

std::unique_ptr<DocumentQueries> open_document_queries(const MySqlSurvey& survey,
                                                       std::stop_token stop) {
  return std::make_unique<MySqlDocumentQueries>(survey, std::move(stop));
}

}  // namespace tidemark::mysql
