#pragma once

#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "core/source_rows.h"
#include "pgwire/connection.h"

namespace tidemark::postgres {

class RowReader final : public SourceRows {
 public:
  RowReader(Endpoint endpoint, const std::stop_token& stop)
      : sql_{std::move(endpoint), stop}, stop_{stop} {}

  std::optional<Row> complete(const Event& event, const std::vector<std::size_t>& holes) override;
  LastWriter last_writer(const Event& event) override;
  BriefConnection& connection() { return sql_; }

 private:
  void wait_until_visible(Xid xid);
  // Without columns, it reads those of the system that say who wrote the row.
  Result select_by_key(const Event& event, const std::vector<std::size_t>& columns);
  const Table& as_named_now(const Table& table);
  const std::string& key_condition(const Table& table);

  BriefConnection sql_;
  std::stop_token stop_;
  std::optional<Xid> known_visible_;
  // By table id, for the shape last seen.
  std::map<TableId, std::pair<std::shared_ptr<const Table>, std::string>> key_conditions_;
  std::map<TableId, std::pair<std::shared_ptr<const Table>, std::shared_ptr<Table>>> renamed_;
  std::vector<std::string> fetched_;
  std::vector<Value> row_;
};

}  // namespace tidemark::postgres
