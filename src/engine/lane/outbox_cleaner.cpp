#include "engine/lane/outbox_cleaner.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/numbers.h"
#include "core/packed_row.h"
#include "core/text.h"
#include "transform/sink_view.h"

namespace tidemark {
namespace {

constexpr std::size_t kRowsPerDelete = 1000;
constexpr std::uint64_t kKeyFileSize = 4 * kMiB;
// Lets many events share one statement, and one commit on the source.
constexpr Duration kDeleteInterval = std::chrono::milliseconds{50};
// Beyond this, batches that wait are joined.
constexpr std::size_t kMostWaiting = 1000;

}  // namespace

std::vector<SinkConfig> OutboxCleaner::with_cleaner(const Config& config) {
  std::vector<SinkConfig> lanes = config.sinks;
  if (!config.outbox || !config.outbox->delete_rows || config.outbox->tables.empty()) return lanes;
  lanes.push_back({.name = kName,
                   .tables = config.outbox->tables,
                   .shape = {{.operations = {Op::Read, Op::Insert}}},
                   .messages = false,
                   .sink = std::make_shared<OutboxCleaner>()});
  return lanes;
}

std::unique_ptr<RowDeleter> OutboxCleaner::make_deleter(const Config& config, const Survey& survey,
                                                        std::stop_token stop) {
  std::set<TableId> outboxes;
  for (const SurveyedTable& table : survey.tables) {
    const Table& shape = *table.shape;
    if (!config.outbox || !config.outbox->holds(shape) || table.gone_at) continue;
    if (std::ranges::none_of(config.sinks, [&](const SinkConfig& sink) {
          return outbox_for(config, sink) != nullptr && gets_table(sink, table) &&
                 operations_of(sink.shape, shape).has(Op::Insert);
        })) {
      throw UsageError{fmt::format("rows of {} would be deleted, and no sink gets their events",
                                   shape.name.text()),
                       "add it to the tables of a sink that carries messages"};
    }
    if (shape.key.empty()) {
      throw StopError{
          fmt::format("outbox table {} has no key to delete its rows by", shape.name.text()),
          "add a primary key, or remove delete_rows under [outbox]"};
    }
    outboxes.insert(shape.id);
  }
  return survey.deleter(outboxes, std::move(stop));
}

SinkStatus OutboxCleaner::open(const SinkContext& context) {
  scratch_dir_ = context.scratch_dir;
  deleter_ = make_deleter(*board_->stage()->config, *survey_, context.stop);
  return {};
}

void OutboxCleaner::start(const SinkSession& session) {
  session_ = session;
  keys_.emplace_back(scratch_dir_);
}

void OutboxCleaner::close() noexcept {
  deleter_.reset();
  keys_.clear();
  waiting_.clear();
}

void OutboxCleaner::write(Delivery delivery) {
  if (keys_.back().size() >= kKeyFileSize) keys_.emplace_back(scratch_dir_);
  Waiting& waiting = waiting_.size() < kMostWaiting ? waiting_.emplace_back() : waiting_.back();
  waiting.batch = delivery.id;
  for (const Event& event : delivery.events) {
    if (event.table == nullptr || event.table->key.empty() ||
        survey_->tables[event.table->id].gone_at)
      continue;
    keys_.back().append(fmt::format("{} {} [", event.table->id, event.transaction->xid.value_or(0)),
                        pack(event.new_row, event.table->key));
    ++waiting.rows;
    const Position position =
        event.position().value_or(Cursor::at(event.transaction->commit_lsn).after);
    waiting.through = std::max(waiting.through, position);
    waiting.has_read_rows = waiting.has_read_rows || event.transaction->was_read();
  }
}

// A log that has yet to be loaded may be loaded with any row that is there.
bool OutboxCleaner::is_delivered(const Waiting& waiting, const Stage& stage,
                                 const Standings& lanes) {
  return std::ranges::all_of(stage.config->sinks, [&](const SinkConfig& sink) {
    if (outbox_for(*stage.config, sink) == nullptr) return true;
    const auto lane = lanes.find(sink.name);
    return lane != lanes.end() && lane->second.durable && !lane->second.owes_reload &&
           lane->second.durable->after >= waiting.through &&
           (!waiting.has_read_rows || lane->second.incomplete_below != Lsn::never());
  });
}

std::optional<Instant> OutboxCleaner::advance() {
  const Instant now = Clock::now();
  deleter_->close_if_old(now);
  const std::shared_ptr<const Stage> stage = board_->stage();
  if (waiting_.empty() || !stage->ledger) return std::nullopt;
  const Standings lanes = stage->ledger->all();
  std::size_t rows = 0;
  std::optional<BatchId> done;
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const Waiting& next = waiting_.front();
    if (next.rows > 0 && (now < next_delete_ || !is_delivered(next, *stage, lanes))) break;
    rows += next.rows;
    done = next.batch;
  }
  if (rows > 0) next_delete_ = now + kDeleteInterval;
  for (; rows > 0; rows -= std::min(rows, kRowsPerDelete))
    delete_rows(std::min(rows, kRowsPerDelete));
  // To wait for a log is not to be stuck.
  session_.receipts->still_working();
  if (done) session_.receipts->durable_through(*done);
  return waiting_.empty() ? std::nullopt : std::optional{now + std::chrono::milliseconds{10}};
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
    keys[parse_integer<TableId>(numbers[0]).value_or(0)].emplace_back(record.substr(key_at + 1));
    if (const Xid xid = parse_integer<Xid>(numbers[1]).value_or(0); xid != 0) xids.insert(xid);
  }
  deleter_->remove(keys, {xids.begin(), xids.end()});
  session_.receipts->still_working();
}

}  // namespace tidemark
