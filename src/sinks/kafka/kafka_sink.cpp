#include "sinks/kafka/kafka_sink.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "format/describe_row.h"
#include "os/log.h"
#include "sinks/kafka/preflight.h"
#include "sinks/kafka/transactions.h"
#include "sinks/records/record_maker.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;
using namespace kafka;

bool leaves_transaction_open(const Event& event) {
  return event.transaction->is_source_transaction() && event.op != Op::Commit;
}

void add_position(const std::optional<StoredPosition>& stored, SinkStatus& status) {
  if (!stored) return;
  status.contents = SinkStatus::Contents::NotEmpty;
  status.epoch = stored->epoch;
  status.position = stored->position;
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

  SinkStatus open(const SinkContext& context) override try {
    records_.open(context);
    const std::string id = transactional_id(context);
    producer_ = std::make_unique<Producer>(settings_, producer_setup(context));
    SinkStatus status = topics_status(*producer_, context);
    if (!settings_.exactly_once) return status;
    transactions_ = std::make_unique<Transactions>(settings_, *producer_, id, context.stop);
    add_position(transactions_->found(), status);
    return status;
  } catch (const MayPass& refusal) {
    explain(refusal);
  }

  SinkStatus check(const SinkContext& context) override {
    records_.open(context);
    // With the user's leave for brokers to create topics, even looking one up would make it.
    Settings settings = settings_;
    settings.properties.erase("allow.auto.create.topics");
    Producer producer{settings, producer_setup(context)};
    // Where the source did not answer, the names of topics are not known.
    if (context.database.empty()) return {};
    Admin admin{producer.client()};
    check_topics(admin, table_topics());
    check_topics(admin, side_topics());
    SinkStatus status = topics_status(producer, context);
    if (settings.exactly_once) {
      add_position(Transactions::check(settings, producer.client(), producer_setup(context),
                                       context.may_be_running),
                   status);
    }
    return status;
  }

  void start(const SinkSession& session) override try {
    session_ = session;
    records_.start(session);
    producer_->client().stop_on(session.stop);
    producer_->topics().extents().start();
    if (transactions_) transactions_->enter_epoch(session.epoch);
  } catch (const Fenced& error) {
    explain(error);
  } catch (const MayPass& refusal) {
    explain(refusal);
  }

  void write(Delivery delivery) override try {
    records_.expect(delivery.events);
    if (transactions_) {
      write_in_transactions(delivery.events);
      uncommitted_ = delivery.id;
    } else {
      for (const Event& event : delivery.events) encode(event);
      producer_->end_batch(delivery.id);
      // Waiting briefly lets more changes gather into the next delivery.
      if (delivery.is_small() && producer_->busy()) producer_->flush(10ms);
    }
  } catch (const Fenced& error) {
    explain(error);
  } catch (const MayPass& refusal) {
    explain(refusal);
  }

  std::optional<Instant> advance() override try {
    event_ = nullptr;
    Instant again = records_.heartbeat(*this).value_or(Instant::max());
    producer_->poll();
    if (const auto trouble = producer_->client().take_trouble(); trouble && producer_->busy())
      session_.receipts->retrying(*trouble, nullptr);
    producer_->topics().extents().watch(producer_->client());
    if (transactions_) {
      again = std::min(again, commit_if_due());
    } else if (const auto batch = producer_->take_acknowledged()) {
      session_.receipts->durable_through(*batch);
    }
    session_.receipts->holding(producer_->bytes_held());
    return producer_->busy() ? std::min(again, Clock::now() + 2ms) : again;
  } catch (const Fenced& error) {
    explain(error);
  } catch (const MayPass& refusal) {
    explain(refusal);
  }

  void close() noexcept override {
    transactions_.reset();
    if (producer_) producer_->topics().extents().close();
    has_delivered_ = has_delivered();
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

  [[nodiscard]] std::string transactional_id(const SinkContext& context) const {
    if (!settings_.exactly_once || !settings_.transactional_id.empty())
      return settings_.transactional_id;
    return fmt::format("tidemark-{}-{}-{}", context.database, context.pipeline,
                       settings_.sink_name);
  }

  Producer::Setup producer_setup(const SinkContext& context) {
    return {transactional_id(context), context.memory_budget / 2, context.stop, context.notes,
            &refused_times_};
  }

  // `table` is the one whose rows the topic is for, if any.
  [[nodiscard]] TopicSettings topic_settings(const Table* table) const {
    TopicSettings settings = settings_.topics;
    settings.compact = settings.compact && table != nullptr && !table->key.empty();
    return settings;
  }

  [[nodiscard]] PlannedTopics table_topics() const {
    const RecordOptions& options = records_.options();
    PlannedTopics topics;
    const bool tells_tables_apart = std::ranges::any_of(
        options.reroutes, [](const Reroute& r) { return !r.key_field.empty(); });
    for (const auto& [id, table] : records_.context().tables) {
      for (const std::string& name : records_.topics_of(*table.shape)) {
        if (settings_.topics.compact && topics.contains(name) && !tells_tables_apart) {
          throw UsageError{
              fmt::format("topic {} would be compacted, and the keys of several tables meet in it",
                          name),
              options.topic.uses_columns() ? "put {schema} and {table} in topic, or remove compact"
                                           : "give the reroute a key_field, or remove compact"};
        }
        PlannedTopic& topic = topics[name];
        topic.settings = topic_settings(table.shape.get());
        if (table.shape->key.empty()) topic.keyless_table = table.shape->name.text();
      }
    }
    return topics;
  }

  [[nodiscard]] PlannedTopics side_topics() const {
    const RecordOptions& options = records_.options();
    PlannedTopics topics;
    const auto add = [&](const TextTemplate& form) {
      topics[records_.context().topic(form)].settings = topic_settings(nullptr);
    };
    if (options.transaction_events) add(options.transaction_topic);
    if (options.debezium.heartbeat) add(options.heartbeat_topic);
    return topics;
  }

  SinkStatus topics_status(Producer& producer, const SinkContext& context) {
    SinkStatus status{.incarnation =
                          fmt::format("{} {}", producer.topics().cluster_id(), topic_names())};
    const std::set<std::string> lost = lost_topics(producer);
    const auto is_lost = [&](const std::string& topic) { return lost.contains(topic); };
    for (const SinkTable& table : context.tables) {
      status.tables[table.shape->id].lost =
          std::ranges::any_of(records_.topics_of(*table.shape), is_lost) &&
          may_refill(*table.shape);
    }
    return status;
  }

  // With neither a key nor a truncate, consumers would add the rows to those that they have.
  [[nodiscard]] bool may_refill(const Table& table) const {
    if (!table.key.empty() || records_.options().truncates != RecordOptions::Truncates::Skip)
      return true;
    log::warning(
        "a topic of {} has lost records; only changes will follow, because the table has no key "
        "and truncates is \"skip\"",
        table.name.text());
    return false;
  }

  std::set<std::string> lost_topics(Producer& producer) {
    const PlannedTopics topics = table_topics();
    Admin admin{producer.client()};
    Extents& extents = producer.topics().extents();
    std::set<std::string> lost = extents.follow(admin, names_of(topics));
    if (extents.were_kept()) return lost;
    // With no evidence either way, a compacted topic that never had a record is taken for lost. If
    // its table is empty too, the refill sends nothing.
    for (const auto& [name, planned] : topics) {
      const Extent& extent = *extents.find(name);
      if (!extent.is_empty()) continue;
      const auto config = extent.ends.empty() ? std::nullopt : admin.topic_config(name);
      if (config.value_or(ResourceConfig{planned.settings.whole_config()}).compacts())
        lost.insert(name);
    }
    return lost;
  }

  [[nodiscard]] bool has_delivered() const {
    return has_delivered_ || (producer_ && producer_->has_delivered());
  }

  [[noreturn]] void explain(const MayPass& refusal) const {
    if (has_delivered()) throw RetryError{refusal.what()};
    throw StopError{refusal};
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
      throw keyless_in_compacted(describe_row(*event_), topic.name);
    } else {
      // Spread over partitions, records without a key would lose their order.
      const bool by_key = record.key.bytes && record.role != Record::Role::Heartbeat;
      producer_->send(record, topic,
                      by_key ? producer_->topics().partition_for(topic, *record.key.bytes) : 0,
                      event_);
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
    const std::optional<int> partitions =
        once ? 1 : Admin{producer_->client()}.partitions(topic.handle);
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
    const bool holds_rows = event_ != nullptr && event_->op != Op::Outbox;
    const TopicSettings settings = topic_settings(holds_rows ? event_->table : nullptr);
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
  // The event being encoded. Null for a heartbeat.
  const Event* event_ = nullptr;
  // The latest delivery that has been written whole, until it is committed.
  std::optional<BatchId> uncommitted_;
  bool inside_source_transaction_ = false;
  // These two outlive a session.
  bool has_delivered_ = false;
  RefusedTimes refused_times_;
};

}  // namespace

std::unique_ptr<Sink> make_kafka_sink(const Setting& url, const Setting& section) {
  return std::make_unique<KafkaSink>(url, section);
}

}  // namespace tidemark
