#include "verify/unread_changes.h"

#include <fmt/core.h>

#include "os/process.h"
#include "os/wait.h"
#include "tools/temporary_stream.h"

namespace tidemark {
namespace {

class ChangeListener final : public Sink {
 public:
  explicit ChangeListener(const std::function<void(const Event&)>& on_change)
      : on_change_{on_change} {}

  [[nodiscard]] std::string destination() const override { return "verify"; }
  [[nodiscard]] SinkCapabilities capabilities() const override { return {}; }
  SinkStatus open(const SinkContext& /*context*/) override { return {}; }
  void start(const SinkSession& session) override { receipts_ = session.receipts; }

  void write(Delivery delivery) override {
    for (const Event& event : delivery.events) {
      if (event.table != nullptr) on_change_(event);
    }
    receipts_->durable_through(delivery.id);
  }

  std::optional<Instant> advance() override { return std::nullopt; }
  void close() noexcept override {}

 private:
  const std::function<void(const Event&)>& on_change_;
  Receipts* receipts_ = nullptr;
};

}  // namespace

UnreadChanges::UnreadChanges(const Config& config, SourceSchema& schema,
                             const std::stop_token& stop)
    : config_{config},
      schema_{schema},
      stop_{stop},
      slot_{"tidemark_verify_" + random_id()},
      replication_{config.source.endpoint, postgres::Connection::Mode::Replication, stop} {
  try {
    replication_.query(fmt::format("SELECT pg_copy_logical_replication_slot({}, {}, true)",
                                   postgres::quote_literal(config.source.slot),
                                   postgres::quote_literal(slot_)));
  } catch (const postgres::SqlError& error) {
    throw StopError{
        fmt::format("cannot tell lag from damage without a copy of slot {}: {}", config.source.slot,
                    error.message()),
        "leave one of max_replication_slots free, and run the pipeline if its slot is missing"};
  }
}

void UnreadChanges::read(std::size_t sink, TableId table, Lsn until,
                         const std::function<void(const Event&)>& on_change) {
  ChangeListener listener{on_change};
  Route route{.tables = std::vector<TableRoute>(schema_.tables.size())};
  route.tables[table].streamed = true;
  std::vector<std::shared_ptr<const Table>> shapes(schema_.tables.size());
  std::ranges::transform(schema_.tables, shapes.begin(), &postgres::SourceTable::shape);
  stream({.name = "(verify)",
          .sink = &listener,
          .route = std::move(route),
          .shaper = {config_.sinks[sink].shape, shapes},
          .documents = schema_.documents},
         until);
}

void UnreadChanges::pass_over(Lsn until, postgres::Connection& sql) {
  const std::function<void(const Event&)> ignore = [](const Event&) {};
  ChangeListener listener{ignore};
  stream({.name = "(none)",
          .sink = &listener,
          .route = {.tables = std::vector<TableRoute>(schema_.tables.size())}},
         until);
  while (postgres::find_slot(sql, slot_)) sleep_or_cancel(std::chrono::milliseconds{5}, stop_);
}

void UnreadChanges::stream(SinkLane lane, Lsn until) {
  stream_temporary_slot(
      config_, schema_, std::move(replication_), std::move(lane),
      {.slot = slot_, .quiet = true, .until = until, .offered = Lsn{UINT64_MAX}, .stop = stop_});
  if (stop_.stop_requested()) throw Cancelled{};
}

}  // namespace tidemark
