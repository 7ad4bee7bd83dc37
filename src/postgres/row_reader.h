#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "core/source_rows.h"
#include "postgres/connection.h"

namespace tidemark::postgres {

class RowReader final : public SourceRows {
 public:
  RowReader(std::string url, const std::stop_token& stop)
      : sql_{std::move(url), stop}, stop_{stop} {}

  std::optional<Row> complete(const Event& event) override;
  BriefConnection& connection() { return sql_; }

 private:
  void wait_until_visible(Xid xid);

  BriefConnection sql_;
  std::stop_token stop_;
  std::optional<Xid> known_visible_;
  std::vector<std::string> fetched_;
  std::vector<Value> row_;
};

}  // namespace tidemark::postgres
