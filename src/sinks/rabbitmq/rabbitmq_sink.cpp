#include "sinks/rabbitmq/rabbitmq_sink.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/digest.h"
#include "core/text.h"
#include "core/units.h"
#include "format/describe_row.h"
#include "os/process.h"
#include "sinks/rabbitmq/publisher.h"
#include "sinks/rabbitmq/topology.h"
#include "sinks/records/record_maker.h"

namespace tidemark {
namespace {

using namespace rabbitmq;

constexpr std::string_view kKeyHeader = "key";
constexpr std::uint8_t kPersistent = 2;

std::string_view content_type_of(RecordPart::Content content) {
  if (content == RecordPart::Content::Json) return "application/json";
  return content == RecordPart::Content::Text ? "text/plain" : "application/octet-stream";
}

amqp_table_entry_t header_entry(std::string_view name, std::optional<std::string_view> value,
                                bool is_binary) {
  amqp_table_entry_t entry = text_entry(name.substr(0, kLongestName), value.value_or(""));
  if (is_binary) entry.value.kind = AMQP_FIELD_KIND_BYTES;
  if (!value) entry.value.kind = AMQP_FIELD_KIND_VOID;
  return entry;
}

class RabbitMqSink final : public Sink, private RecordOutput {
 public:
  RabbitMqSink(const Setting& url, const Setting& section)
      : sink_name_{section.key()}, settings_{read_settings(url, section)}, records_{section} {
    RecordOptions& options = records_.options();
    options.partitioned = true;
    // Nothing compacts a queue.
    if (section.find("tombstones") == nullptr) options.tombstones = false;
    destination_ = fmt::format("amqp://{}/{} ({} {} {})", settings_.socket.host,
                               percent_encode(settings_.virtual_host), settings_.exchange,
                               options.topic_prefix, options.topic.text());
  }

  [[nodiscard]] std::string destination() const override { return destination_; }
  [[nodiscard]] SinkCapabilities capabilities() const override { return records_.capabilities(); }

  SinkStatus open(const SinkContext& context) override {
    records_.open(context);
    channel_.emplace(settings_, client_name(context), context.stop);
    declare_topology(*channel_, settings_);
    return status();
  }

  SinkStatus check(const SinkContext& context) override {
    records_.open(context);
    Channel channel{settings_, client_name(context), context.stop};
    check_topology(channel, settings_);
    return status();
  }

  void start(const SinkSession& session) override {
    session_ = session;
    records_.start(session);
    channel_->stop_on(session.stop);
    publisher_.emplace(*channel_, settings_, session_);
  }

  // Records are published only once their event is encoded, so that an earlier row's refusal is
  // never taken for this one's.
  void write(Delivery delivery) override {
    records_.expect(delivery.events);
    for (const Event& event : delivery.events) {
      event_ = &event;
      records_.encode(event, *this);
      publish_made();
    }
    publisher_->settle();
    session_.receipts->durable_through(delivery.id);
  }

  std::optional<Instant> advance() override {
    event_ = nullptr;
    const Instant next_record = records_.heartbeat(*this).value_or(Instant::max());
    publish_made();
    publisher_->settle();
    publisher_->tend();
    return std::min(next_record, channel_->next_heartbeat());
  }

  void close() noexcept override {
    made_.clear();
    publisher_.reset();
    channel_.reset();
  }

 private:
  // Consumers keep what they were sent, whatever becomes of the broker.
  static SinkStatus status() { return {.incarnation = "rabbitmq"}; }

  [[nodiscard]] std::string client_name(const SinkContext& context) const {
    return fmt::format("tidemark {} {}", context.pipeline, sink_name_);
  }

  // A row that is read from its table has no position, and is never sent twice as the same thing.
  std::string id_of(const Record& record) {
    if (record.role == Record::Role::Outbox) {
      const auto own = std::ranges::find(record.headers, "id", &RecordHeader::name);
      if (own != record.headers.end() && own->value && !own->value->empty() &&
          own->value->size() <= kLongestName)
        return std::string{*own->value};
    }
    const std::optional<Position> position = event_ == nullptr ? std::nullopt : event_->position();
    if (!position) return fmt::format("{}-{}", run_, ++unplaced_messages_);
    // An event can go to more routes on a replay, so its messages are counted within each.
    std::size_t earlier = 0;
    for (auto made = made_.rbegin();
         made != made_.rend() && made->first.routing_key == record.topic; ++made)
      ++earlier;
    if (record.topic != hashed_topic_) {
      hashed_topic_ = record.topic;
      topic_hash_ = hex(sha256(record.topic).substr(0, 6));
    }
    return fmt::format("{}-{}-{}-{}", session_.epoch.id, position->text(), topic_hash_, earlier);
  }

  void add(const Record& record) override {
    Message message{.id = id_of(record), .routing_key = std::string{record.topic}, .event = event_};
    message.is_unordered =
        event_ != nullptr && event_->op == Op::Read && event_->load_end == LoadEnd::No;
    headers_.clear();
    if (const auto& key = record.key.bytes) {
      // One queue may be bound to both routes of a row that moves.
      const bool is_row = event_ != nullptr && event_->op <= Op::Delete;
      const std::size_t owner =
          is_row ? event_->table->id : std::hash<std::string_view>{}(record.topic);
      message.row = (std::hash<std::string_view>{}(*key) ^ (owner << 1U)) | 1U;
      headers_.push_back(
          header_entry(kKeyHeader, key, record.key.content == RecordPart::Content::Binary));
    }
    for (const auto& [name, value] : record.headers)
      headers_.push_back(header_entry(name, value, value && as_utf8(*value) != *value));
    amqp_basic_properties_t properties{
        ._flags =
            AMQP_BASIC_HEADERS_FLAG | AMQP_BASIC_DELIVERY_MODE_FLAG | AMQP_BASIC_MESSAGE_ID_FLAG,
        .content_type = amqp_text(content_type_of(record.value.content)),
        .headers = {static_cast<int>(headers_.size()), headers_.data()},
        .delivery_mode = kPersistent,
        .message_id = amqp_text(message.id),
        .timestamp = static_cast<std::uint64_t>(record.time_ms.value_or(0) / 1000)};
    if (record.value.bytes) properties._flags |= AMQP_BASIC_CONTENT_TYPE_FLAG;
    if (record.time_ms) properties._flags |= AMQP_BASIC_TIMESTAMP_FLAG;
    amqp_basic_publish_t publish{.exchange = amqp_text(settings_.exchange),
                                 .routing_key = amqp_text(record.topic),
                                 .mandatory = event_ != nullptr ? 1 : 0};
    write_method(AMQP_BASIC_PUBLISH_METHOD, &publish, message.frames);
    if (!write_content(properties, record.value.bytes.value_or(""), channel_->largest_frame(),
                       message.frames)) {
      throw RowRefused{fmt::format("the key and headers of {} do not fit in a frame of {}",
                                   describe_row(*event_), size_text(channel_->largest_frame())),
                       "make the header from a shorter column"};
    }
    made_.emplace_back(std::move(message), record.role == Record::Role::Truncate);
  }

  // A truncate bears on every key, so nothing may pass it either way.
  void publish_made() {
    for (auto& [message, is_barrier] : made_) {
      if (is_barrier) publisher_->settle();
      publisher_->publish(std::move(message));
      if (is_barrier) publisher_->settle();
    }
    made_.clear();
  }

  std::string sink_name_;
  Settings settings_;
  RecordMaker records_;
  std::string destination_;
  SinkSession session_;
  std::optional<Channel> channel_;
  std::optional<Publisher> publisher_;
  // The one being encoded, or null for a heartbeat; and its messages, with whether each is a
  // barrier.
  const Event* event_ = nullptr;
  std::vector<std::pair<Message, bool>> made_;
  std::vector<amqp_table_entry_t> headers_;
  std::string hashed_topic_;
  std::string topic_hash_;
  std::string run_ = random_id();
  std::uint64_t unplaced_messages_ = 0;
};

}  // namespace

std::unique_ptr<Sink> make_rabbitmq_sink(const Setting& url, const Setting& section) {
  return std::make_unique<RabbitMqSink>(url, section);
}

}  // namespace tidemark
