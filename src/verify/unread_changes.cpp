#include "verify/unread_changes.h"

#include "engine/passing_stream.h"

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

UnreadChanges::UnreadChanges(const Config& config, std::shared_ptr<const Survey> survey, Lsn cursor,
                             std::stop_token stop)
    : config_{config},
      survey_{std::move(survey)},
      stop_{std::move(stop)},
      reader_{survey_->unread_changes({.from = cursor, .wakeup = &wakeup_, .stop = stop_})} {}

void UnreadChanges::read(const SinkConfig& sink, TableId table, Lsn until,
                         const std::function<void(const Event&)>& on_change) {
  ChangeListener listener{on_change};
  Route route{.tables = std::vector<TableRoute>(survey_->tables.size())};
  route.tables[table].streamed = true;
  std::vector<std::shared_ptr<const Table>> shapes(survey_->tables.size());
  std::ranges::transform(survey_->tables, shapes.begin(), &SurveyedTable::shape);
  try {
    run_passing_stream(config_, *reader_, wakeup_,
                       {.sink = listener,
                        .survey = survey_,
                        .route = std::move(route),
                        .shaper = {sink.shape, shapes},
                        .session = {.stop = stop_}},
                       until);
  } catch (const UnusableChange&) {
    // There is no telling which rows it means.
    on_change({.op = Op::Truncate, .table = shapes[table].get()});
  }
  if (stop_.stop_requested()) throw Cancelled{};
}

}  // namespace tidemark
