#include "engine/lane/outbox_cleaner.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/text.h"
#include "format/json_text.h"
#include "pgwire/key_match.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kRowsPerDelete = 1000;
constexpr std::uint64_t kKeyFileSize = 4 * kMiB;
// Lets many events share one statement, and one commit on the source.
constexpr Duration kDeleteInterval = 50ms;

std::string delete_statement(postgres::Connection& sql, const Table& table) {
  const std::string name = table.name.text();
  if (table.key.empty()) {
    throw StopError{fmt::format("outbox table {} has no key to delete its rows by", name),
                    "add a primary key, or remove delete_rows under [outbox]"};
  }
  const std::string statement = fmt::format(
      "DELETE FROM {}{} AS t USING jsonb_array_elements($1::jsonb) AS k(key) WHERE {}",
      table.partitioned ? "" : "ONLY ", table.name.sql(),
      postgres::key_match(sql, table, "t.",
                          [](std::size_t i) { return fmt::format("(k.key ->> {})", i); }));
  try {
    sql.query("EXPLAIN " + statement, {"[]"});
  } catch (const postgres::SqlError& error) {
    throw StopError{fmt::format("cannot delete from outbox table {}: {}", name, error.message()),
                    fmt::format("GRANT SELECT, DELETE ON {} TO {};", table.name.sql(),
                                postgres::quoted_role(sql))};
  }
  return statement;
}

}  // namespace

std::unique_ptr<OutboxCleaner> OutboxCleaner::make_if_wanted(const Config& config,
                                                             const SourceSchema& schema,
                                                             postgres::Connection& sql) {
  if (!config.outbox || !config.outbox->delete_rows) return nullptr;
  if (postgres::is_standby(sql))
    throw StopError{"outbox rows cannot be deleted on a standby",
                    "remove delete_rows under [outbox], or read from the primary"};
  auto cleaner = std::make_unique<OutboxCleaner>(config);
  cleaner->table_count_ = schema.tables.size();
  for (const postgres::SourceTable& table : schema.tables) {
    const TableName& name = table.shape->name;
    if (!config.outbox->holds(*table.shape)) continue;
    if (std::ranges::none_of(config.sinks, [&](const SinkConfig& sink) {
          return sink.sink->capabilities().carries_messages &&
                 (sink.tables.empty() || table.shape->is_among(sink.tables)) &&
                 operations_of(sink.shape, *table.shape).has(Op::Insert);
        })) {
      throw UsageError{
          fmt::format("rows of {} would be deleted, and no sink gets their events", name.text()),
          "add it to the tables of a sink that carries messages"};
    }
    cleaner->statements_[table.shape->id] = delete_statement(sql, *table.shape);
  }
  return cleaner;
}

SinkLane OutboxCleaner::lane(const std::vector<SinkLane>& others) {
  Route route{.tables = std::vector<TableRoute>(table_count_)};
  for (const auto& entry : statements_) {
    const TableId id = entry.first;
    // A loaded row may still be on its way through the stream to a sink that is not being loaded.
    const bool loaded_everywhere = std::ranges::all_of(others, [id](const SinkLane& other) {
      const TableRoute& table = other.route.tables[id];
      return other.outbox == nullptr || !table.streamed ||
             (table.loaded && table.operations.has(Op::Read));
    });
    route.tables[id] = {
        .streamed = true, .loaded = loaded_everywhere, .operations = {Op::Read, Op::Insert}};
  }
  return {.name = "(outbox clean-up)",
          .sink = this,
          .route = std::move(route),
          .others_durable_through = [this](BatchId batch) { others_durable_ = batch; }};
}

void OutboxCleaner::start(const SinkSession& session) {
  session_ = session;
  sql_ = std::make_unique<postgres::BriefConnection>(config_.source.endpoint, session.stop);
  keys_.emplace_back(config_.source.spill_dir);
}

void OutboxCleaner::write(Delivery delivery) {
  if (keys_.back().size() >= kKeyFileSize) keys_.emplace_back(config_.source.spill_dir);
  std::size_t rows = 0;
  for (const Event& event : delivery.events) {
    if (event.table == nullptr || event.table->key.empty()) continue;
    std::vector<std::string> key;
    key.reserve(event.table->key.size());
    for (const std::size_t i : event.table->key)
      key.push_back(json_string(event.new_row[i].text()));
    keys_.back().append(
        fmt::format("{} {} [{}]", event.table->id, event.transaction->xid.value_or(0), join(key)));
    ++rows;
  }
  waiting_.push_back({delivery.id, rows});
}

std::optional<Instant> OutboxCleaner::advance() {
  const Instant now = Clock::now();
  sql_->close_if_old(now);
  std::size_t rows = 0;
  std::optional<BatchId> done;
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const Waiting& next = waiting_.front();
    if (next.rows > 0 && (next.batch > others_durable_ || now < next_delete_)) break;
    rows += next.rows;
    done = next.batch;
  }
  if (rows > 0) next_delete_ = now + kDeleteInterval;
  for (; rows > 0; rows -= std::min(rows, kRowsPerDelete)) {
    delete_rows(std::min(rows, kRowsPerDelete));
    session_.receipts->still_working();
  }
  if (done) session_.receipts->durable_through(*done);
  return waiting_.empty() ? std::nullopt : std::optional{now + 10ms};
}

void OutboxCleaner::delete_rows(std::size_t count) {
  std::map<TableId, std::vector<std::string>> keys;
  std::set<Xid> xids;
  for (; count > 0; --count) {
    auto next = keys_.front().read_next();
    for (; !next && keys_.size() > 1; next = keys_.front().read_next()) keys_.pop_front();
    const std::string_view record = next.value_or("");
    const auto key_at = record.find('[');
    const std::vector<std::string_view> numbers = split(record.substr(0, key_at), ' ');
    ensure(numbers.size() == 2, "a waiting row has its record");
    keys[parse_integer<TableId>(numbers[0]).value_or(0)].emplace_back(record.substr(key_at));
    if (const Xid xid = parse_integer<Xid>(numbers[1]).value_or(0); xid != 0) xids.insert(xid);
  }
  // Until then the delete would find no row.
  postgres::wait_until_visible(sql_->get(), {xids.begin(), xids.end()}, session_.stop);
  postgres::Connection& sql = sql_->get();
  sql.give_way_on_locks();
  for (const auto& rows : keys) {
    sql.until_locks_are_free(
        [&] { sql.query(statements_.at(rows.first), {fmt::format("[{}]", join(rows.second))}); });
  }
}

}  // namespace tidemark
