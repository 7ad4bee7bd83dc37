#pragma once

#include "pgwire/connection.h"
#include "sources/documents/document_queries.h"

namespace tidemark::postgres {

// Only for this source's own Documents.
class PostgresQueries final : public DocumentQueries {
 public:
  PostgresQueries(const Endpoint& endpoint, std::stop_token stop);

  Connection& connection() { return sql_; }

  void select(const JoinedDocument& document, std::span<const std::string> keys,
              const OnRow& on_row) override;
  void follow(const DocumentLink& link, std::span<const std::string> values,
              const OnRow& on_key) override;
  void list_keys(const JoinedDocument& document, const OnRow& on_key) override;
  void wait_until_visible(const std::vector<Xid>& xids) override;

 private:
  // Refuses a table that the query has read, unless `checked` lists it or is null.
  Result run(const std::string& query, const std::vector<std::string>& parameters,
             const OnRow& on_row, const DocumentConfig* checked = nullptr);

  std::stop_token stop_;
  Connection sql_;
};

}  // namespace tidemark::postgres
