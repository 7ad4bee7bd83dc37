#include <fmt/core.h>

#include "core/packed_row.h"
#include "core/text.h"
#include "format/json_text.h"
#include "pgwire/key_match.h"
#include "sources/postgres/read/live_readers.h"

namespace tidemark::postgres {
namespace {

std::string delete_statement(Connection& sql, const Table& table) {
  const auto match =
      key_match(sql, table, "t.", [](std::size_t i) { return fmt::format("(k.key ->> {})", i); });
  if (!match) throw RetryError{fmt::format("the key of {} has changed", table.name.text())};
  const std::string statement =
      fmt::format("DELETE FROM {}{} AS t USING jsonb_array_elements($1::jsonb) AS k(key) WHERE {}",
                  table.partitioned ? "" : "ONLY ", table.name.sql(), *match);
  try {
    sql.query("EXPLAIN " + statement, {"[]"});
  } catch (const SqlError& error) {
    throw StopError{
        fmt::format("cannot delete from outbox table {}: {}", table.name.text(), error.message()),
        fmt::format("GRANT SELECT, DELETE ON {} TO {};", table.name.sql(), quoted_role(sql))};
  }
  return statement;
}

std::string keys_json(const std::vector<std::string>& keys) {
  std::vector<std::string> rows;
  for (const std::string& key : keys) {
    std::vector<std::string> values;
    for (const Value value : unpack(key)) values.push_back(json_string(value.text()));
    rows.push_back(fmt::format("[{}]", join(values)));
  }
  return fmt::format("[{}]", join(rows));
}

class OutboxDeleter final : public RowDeleter {
 public:
  OutboxDeleter(const PostgresSurvey& survey, const std::set<TableId>& outboxes,
                std::stop_token stop)
      : stop_{std::move(stop)}, sql_{survey.endpoint(), stop_} {
    if (is_standby(sql_.get())) {
      throw StopError{"outbox rows cannot be deleted on a standby",
                      "remove delete_rows under [outbox], or read from the primary"};
    }
    for (const TableId id : outboxes)
      statements_[id] = delete_statement(sql_.get(), *survey.tables[id].shape);
  }

  void remove(const std::map<TableId, std::vector<std::string>>& keys,
              const std::vector<Xid>& xids) override {
    Connection& sql = sql_.get();
    // Until then the delete would find no row.
    wait_until_visible(sql, xids, stop_);
    sql.give_way_on_locks();
    for (const auto& rows : keys)
      sql.until_locks_are_free(
          [&] { sql.query(statements_.at(rows.first), {keys_json(rows.second)}); });
  }

  void close_if_old(Instant now) override { sql_.close_if_old(now); }

 private:
  std::stop_token stop_;
  BriefConnection sql_;
  std::map<TableId, std::string> statements_;
};

}  // namespace

std::unique_ptr<RowDeleter> make_row_deleter(const PostgresSurvey& survey,
                                             const std::set<TableId>& outboxes,
                                             std::stop_token stop) {
  return std::make_unique<OutboxDeleter>(survey, outboxes, std::move(stop));
}

}  // namespace tidemark::postgres
