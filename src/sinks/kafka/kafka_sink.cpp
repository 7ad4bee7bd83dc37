#include "sinks/kafka/kafka_sink.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "format/describe_row.h"
#include "os/log.h"
#include "sinks/kafka/transactions.h"
#include "sinks/records/record_maker.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;
using namespace kafka;

bool leaves_transaction_open(const Event& event) {
  return event.transaction->xid && event.op != Op::Commit;
}

class KafkaSink final : public Sink, private RecordOutput {
 public:
  KafkaSink(const Setting& url, const Setting& section)
      : settings_{read_settings(url, section)}, records_{section} {
    records_.options().partitioned = true;
    if (settings_.topics.compact && !records_.options().topic.uses("table")) {
      section.reject("would compact a topic in which the keys of several tables meet",
                     "put {table} in topic, or remove compact");
    }
    destination_ = fmt::format("kafka://{} ({})", settings_.brokers, topic_names());
  }

  [[nodiscard]] std::string destination() const override { return destination_; }

  [[nodiscard]] SinkCapabilities capabilities() const override {
    SinkCapabilities can = records_.capabilities();
    can.stores_position = settings_.exactly_once;
    return can;
  }

  SinkStatus open(const SinkContext& context) override {
    records_.open(context);
    std::string id = settings_.transactional_id;
    if (settings_.exactly_once && id.empty()) {
      id =
          fmt::format("tidemark-{}-{}-{}", context.database, context.pipeline, settings_.sink_name);
    }
    producer_ = std::make_unique<Producer>(
        settings_, Producer::Setup{id, context.memory_budget / 2, context.stop});
    SinkStatus status{.incarnation =
                          fmt::format("{} {}", producer_->topics().cluster_id(), topic_names())};
    if (!settings_.exactly_once) return status;
    transactions_ = std::make_unique<Transactions>(settings_, *producer_, id, context.stop);
    if (const auto& stored = transactions_->found()) {
      status.contents = SinkStatus::Contents::NotEmpty;
      status.epoch = stored->epoch;
      status.position = stored->position;
    }
    return status;
  }

  // With no transactional id, which would fence the running pipeline.
  void check(const SinkContext& context) override {
    records_.open(context);
    Producer{settings_, Producer::Setup{"", context.memory_budget / 2, context.stop}}
        .topics()
        .cluster_id();
  }

  void start(const SinkSession& session) override {
    session_ = session;
    records_.start(session);
    producer_->client().stop_on(session.stop);
    if (transactions_) transactions_->enter_epoch(session.epoch);
  }

  void write(Delivery delivery) override try {
    if (transactions_) {
      write_in_transactions(delivery.events);
      uncommitted_ = delivery.id;
    } else {
      for (const Event& event : delivery.events) encode(event);
      producer_->end_batch(delivery.id);
      // What comes meanwhile makes the next delivery.
      if (delivery.is_small() && producer_->busy()) producer_->flush(10ms);
    }
  } catch (const Fenced& error) {
    explain(error);
  }

  std::optional<Instant> advance() override try {
    event_ = nullptr;
    Instant again = records_.heartbeat(*this).value_or(Instant::max());
    producer_->poll();
    if (transactions_) {
      again = std::min(again, commit_if_due());
    } else if (const auto batch = producer_->take_acknowledged()) {
      session_.receipts->durable_through(*batch);
    }
    session_.receipts->holding(producer_->bytes_held());
    return producer_->busy() ? std::min(again, Clock::now() + 2ms) : again;
  } catch (const Fenced& error) {
    explain(error);
  }

  void close() noexcept override {
    transactions_.reset();
    producer_.reset();
    uncommitted_.reset();
    inside_source_transaction_ = false;
  }

 private:
  [[nodiscard]] std::string topic_names() const {
    const RecordOptions& options = records_.options();
    return options.topic.fill([&](std::size_t i) {
      const std::string& name = options.topic.names()[i];
      return name == "prefix" && !options.topic_prefix.empty() ? options.topic_prefix
                                                               : '{' + name + '}';
    });
  }

  [[noreturn]] void explain(const Fenced& error) const {
    if (transactions_) transactions_->explain(error);
    throw RetryError{error.what()};
  }

  void encode(const Event& event) {
    event_ = &event;
    records_.encode(event, *this);
  }

  void write_in_transactions(std::span<const Event> events) {
    // A source transaction that does not end in this delivery may be large. It gets a Kafka
    // transaction, and so the whole timeout, to itself, and those before it need not wait for it.
    const auto unfinished =
        std::ranges::find_if_not(std::views::reverse(events), leaves_transaction_open).base();
    for (auto event = events.begin(); event != events.end(); ++event) {
      if ((event == unfinished && !inside_source_transaction_) ||
          Clock::now() >= transactions_->commit_needed_at()) {
        commit();
      }
      transactions_->begin();
      encode(*event);
      if (const auto position = event->position()) {
        inside_source_transaction_ = leaves_transaction_open(*event);
        transactions_->reached(*position);
      }
    }
  }

  Instant commit_if_due() {
    const Instant due = inside_source_transaction_ ? transactions_->commit_needed_at()
                                                   : transactions_->commit_wanted_at();
    if (transactions_->is_open() && Clock::now() < due) return due;
    commit();
    return Instant::max();
  }

  void commit() {
    session_.rejects->sync();
    transactions_->commit();
    if (const auto batch = std::exchange(uncommitted_, std::nullopt))
      session_.receipts->durable_through(*batch);
  }

  void add(const Record& record) override {
    if (transactions_) transactions_->begin();
    const Topic& topic = topic_for(record);
    if (record.role == Record::Role::Truncate) {
      add_truncate(record, topic);
    } else if (!record.key.bytes && topic.compacted) {
      throw RowRefused{
          fmt::format("{} has no key, and topic {} is compacted", describe_row(*event_),
                      topic.name),
          "choose a key in the sink's shape, or set that topic's cleanup.policy to delete"};
    } else {
      // Spread over partitions, records without a key would lose their order.
      const bool by_key = record.key.bytes && record.role != Record::Role::Heartbeat;
      producer_->send(record, topic, by_key ? RD_KAFKA_PARTITION_UA : 0, event_);
    }
  }

  // Only a copy in each partition is ordered against every key.
  void add_truncate(Record record, const Topic& topic) {
    if (topic.compacted) record.key.bytes = "";
    if (topic.compacted && !record.value.bytes) {
      log::warn_once(
          fmt::format("compaction will remove the truncate from topic {} and keep the rows before "
                      "it, which new consumers will then take for live",
                      topic.name));
    }
    const bool once = records_.options().truncates == RecordOptions::Truncates::Once;
    const std::optional<int> partitions = once ? 1 : producer_->topics().partitions(topic);
    if (!partitions) throw RetryError{fmt::format("topic {} is gone", topic.name)};
    for (int partition = 0; partition < *partitions; ++partition)
      producer_->send(record, topic, partition, event_);
  }

  const Topic& topic_for(const Record& record) {
    if (record.topic.starts_with(kPositionTopicPrefix) && event_ != nullptr) {
      throw RowRefused{fmt::format("{} would go to {}, a name kept for positions",
                                   describe_row(*event_), record.topic),
                       "start the topic's template with a prefix of your own"};
    }
    if (const Topic* const known = producer_->topics().find(record.topic)) return *known;
    TopicSettings settings = settings_.topics;
    const bool holds_rows =
        event_ != nullptr && event_->table != nullptr && event_->op != Op::Outbox;
    settings.compact = settings.compact && holds_rows && !event_->table->key.empty();
    session_.receipts->still_working();
    try {
      return producer_->topics().prepare(std::string{record.topic}, settings);
    } catch (const RowRefused& error) {
      if (event_ == nullptr) throw;
      throw RowRefused{fmt::format("for {}: {}", describe_row(*event_), error.cause()),
                       error.fix()};
    }
  }

  Settings settings_;
  RecordMaker records_;
  std::string destination_;
  SinkSession session_;
  std::unique_ptr<Producer> producer_;
  std::unique_ptr<Transactions> transactions_;
  // The one being encoded. Null for a heartbeat.
  const Event* event_ = nullptr;
  // The latest delivery that has been written whole, until it is committed.
  std::optional<BatchId> uncommitted_;
  bool inside_source_transaction_ = false;
};

}  // namespace

std::unique_ptr<Sink> make_kafka_sink(const Setting& url, const Setting& section) {
  return std::make_unique<KafkaSink>(url, section);
}

}  // namespace tidemark
