#include "sources/postgres/documents/postgres_queries.h"

#include <fmt/core.h>

#include "core/packed_row.h"
#include "core/text.h"
#include "sources/postgres/documents/document.h"
#include "sources/postgres/documents/locked_tables.h"
#include "sources/postgres/server.h"
#include "sources/postgres/transactions.h"

namespace tidemark::postgres {

PostgresQueries::PostgresQueries(const Endpoint& endpoint, std::stop_token stop)
    : stop_{std::move(stop)}, sql_{connect_for_documents(endpoint, stop_)} {}

Result PostgresQueries::run(const std::string& query, const std::vector<std::string>& parameters,
                            const OnRow& on_row, const DocumentConfig* checked) try {
  // A query takes its locks before it gives a row.
  Result end{nullptr};
  std::vector<TableName> unlisted;
  sql_.until_locks_are_free(
      [&] {
        if (checked != nullptr) sql_.query("BEGIN");
        const std::string scans = checked != nullptr ? scan_counts(sql_) : "";
        end = sql_.query_each(query, parameters, on_row);
        if (checked == nullptr) return;
        unlisted = unlisted_locked_tables(sql_, *checked, scans);
        sql_.query("COMMIT");
      },
      kNoTimeout);
  if (checked != nullptr && !unlisted.empty()) require_listed(unlisted.front(), *checked);
  return end;
} catch (const SqlError& error) {
  throw StopError{fmt::format("a query under [documents] fails: {}", error.message()),
                  "correct it, or the data that it trips over"};
}

void PostgresQueries::select(const JoinedDocument& document, std::span<const std::string> keys,
                             const OnRow& on_row) {
  const auto& own = static_cast<const Document&>(document);
  const Result end = run(document.config->query, as_arrays(keys), on_row,
                         own.may_read_more ? document.config : nullptr);
  if (signature_of(end) != own.signature || origins_of(end) != own.origins)
    throw RetryError{
        fmt::format("the columns of document {} have changed", document.shape->name.text())};
}

void PostgresQueries::follow(const DocumentLink& link, std::span<const std::string> values,
                             const OnRow& on_key) {
  run(link.query, as_arrays(values), on_key);
}

void PostgresQueries::list_keys(const JoinedDocument& document, const OnRow& on_key) {
  const Table& root = *document.root;
  std::vector<std::string> names;
  names.reserve(root.key.size());
  for (const std::size_t i : root.key) names.push_back(quote_identifier(root.columns[i].name));
  run(fmt::format("SELECT {} FROM {}{}", join(names), root.partitioned ? "" : "ONLY ",
                  root.name.sql()),
      {}, on_key);
}

void PostgresQueries::wait_until_visible(const std::vector<Xid>& xids) {
  postgres::wait_until_visible(sql_, xids, stop_);
}

}  // namespace tidemark::postgres
