#include "sinks/kafka/producer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/text.h"
#include "core/units.h"
#include "format/describe_row.h"
#include "format/json_text.h"

namespace tidemark::kafka {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kParcelSize = 64 * kKiB;
constexpr std::size_t kLargeRecord = 8 * kKiB;
// The library's own structures for one record.
constexpr std::size_t kRecordOverhead = 400;
// A refused record whose time is nearer than this was refused for another reason.
constexpr std::int64_t kPlausibleDelayMs = 60'000;

Properties producer_defaults(const std::string& transactional_id) {
  Properties properties{{"enable.idempotence", "true"},
                        {"acks", "all"},
                        {"partitioner", "murmur2_random"},
                        // Long, and cut short by flush(). The library spins while it has a batch
                        // ready and five in flight, which many small batches bring about.
                        {"linger.ms", "20"},
                        // For asking where a topic ends, open transactions included.
                        {"isolation.level", "read_uncommitted"},
                        // Just under the largest request that a broker reads by default. Beyond
                        // that it hangs up and gives no reason.
                        {"message.max.bytes", "100000000"}};
  if (transactional_id.empty()) {
    // The pipeline decides when to give up. A timeout here would only cause duplicates.
    properties.emplace("message.timeout.ms", "0");
  } else {
    properties["transactional.id"] = transactional_id;
  }
  return properties;
}

bool asks_for_compression(const Properties& properties) {
  return std::ranges::any_of(properties, [](const auto& property) {
    return (property.first == "compression.type" || property.first == "compression.codec") &&
           property.second != "none";
  });
}

std::size_t size_of(const Record& record) {
  std::size_t size = record.key.bytes.value_or("").size() + record.value.bytes.value_or("").size();
  for (const auto& [name, value] : record.headers) size += name.size() + value.value_or("").size();
  return size;
}

// To the library only a null pointer is null, and an empty view may have one.
const char* pointer_to(std::optional<std::string_view> bytes) {
  if (!bytes) return nullptr;
  return bytes->empty() ? "" : bytes->data();
}

RowRefused too_large(const std::string& row, std::size_t size, const std::string& topic,
                     std::string_view setting) {
  return {fmt::format("{} makes a record of {}, which is too large for topic {}", row,
                      size_text(size), topic),
          fmt::format("raise {}, or leave the large column out in the sink's shape", setting)};
}

constexpr std::string_view kBrokerLimit =
    "max.message.bytes on that topic (or message.max.bytes on the brokers)";

std::string row_of(const Event* event) {
  return event == nullptr ? "a heartbeat or position" : describe_row(*event);
}

std::int64_t ms_ahead(std::int64_t time_ms) {
  return time_ms - (wall_clock_now().time_since_epoch() / 1ms);
}

// Only outbox events bring a time of their own. They share keys, so the id tells which it is.
RowRefused untimely(const Record& record, const Event* event, const std::string& topic,
                    std::int64_t ahead, std::string_view setting) {
  const auto id = std::ranges::find(record.headers, std::string_view{"id"}, &RecordHeader::name);
  const bool has_id = id != record.headers.end() && id->value;
  if (setting.empty())
    setting = ahead > 0 ? "message.timestamp.after.max.ms" : "message.timestamp.before.max.ms";
  return {fmt::format("{}{} has a time {} s in the {}, which topic {} refuses", row_of(event),
                      has_id ? " and id " + json_string(as_utf8(id->value->substr(0, 100))) : "",
                      std::abs(ahead) / 1000, ahead > 0 ? "future" : "past", topic),
          fmt::format("set {}={} on topic {}, or remove time under [outbox] (a timestamp without a "
                      "time zone is read as UTC)",
                      setting, INT64_MAX, topic)};
}

// Whether the error only says that some other record has failed.
bool is_knock_on(rd_kafka_resp_err_t code) {
  return code == RD_KAFKA_RESP_ERR__PURGE_QUEUE || code == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT ||
         std::string_view{rd_kafka_err2name(code)} == "_INVALID_DIFFERENT_RECORD";
}

rd_kafka_resp_err_t produce(rd_kafka_t* producer, const Record& record, const Topic& topic,
                            std::int32_t partition, void* parcel) {
  Owned<rd_kafka_headers_t, rd_kafka_headers_destroy> headers;
  if (!record.headers.empty()) headers.reset(rd_kafka_headers_new(record.headers.size()));
  for (const auto& [name, value] : record.headers) {
    rd_kafka_header_add(headers.get(), pointer_to(name), std::ssize(name), pointer_to(value),
                        std::ssize(value.value_or("")));
  }
  const auto result = rd_kafka_producev(
      producer, RD_KAFKA_VTYPE_RKT, topic.handle.get(), RD_KAFKA_VTYPE_PARTITION, partition,
      RD_KAFKA_VTYPE_MSGFLAGS, RD_KAFKA_MSG_F_COPY, RD_KAFKA_VTYPE_KEY,
      pointer_to(record.key.bytes), record.key.bytes.value_or("").size(), RD_KAFKA_VTYPE_VALUE,
      pointer_to(record.value.bytes), record.value.bytes.value_or("").size(),
      RD_KAFKA_VTYPE_TIMESTAMP, record.time_ms.value_or(0), RD_KAFKA_VTYPE_HEADERS, headers.get(),
      RD_KAFKA_VTYPE_OPAQUE, parcel, RD_KAFKA_VTYPE_END);
  if (result == RD_KAFKA_RESP_ERR_NO_ERROR) std::ignore = headers.release();
  return result;
}

}  // namespace

Producer::Producer(const Settings& settings, const Setup& setup)
    : memory_limit_{setup.memory_limit},
      compresses_{asks_for_compression(settings.properties)},
      transactional_id_{setup.transactional_id},
      refused_times_{*setup.refused_times},
      client_{settings, producer_defaults(setup.transactional_id), setup.stop,
              [this](const rd_kafka_message_t& message) { on_report(message); }},
      topics_{client_, setup.notes} {}

void Producer::send(const Record& record, const Topic& topic, std::int32_t partition,
                    const Event* event) {
  const std::size_t size = size_of(record);
  // Caught here, a refusal names its row, and no later record of the same key overtakes it.
  if (foreseen_refusal(record, size, topic, event)) {
    topics_.refresh(topic);
    if (const auto refusal = foreseen_refusal(record, size, topic, event))
      throw RowRefused{*refusal};
  }
  if (bytes_held_ + size > memory_limit_) make_room(size);
  // In a transaction, nobody sees records that are out of order: on_report() has it aborted.
  if (transactional_id_.empty() && first_records_.lacks_any(topic))
    await_first_record(record, topic, partition);

  for (;; poll(100ms)) {
    Parcel& parcel = parcel_for(record, size, event);
    const auto result = produce(client_.get(), record, topic, partition, &parcel);
    if (result == RD_KAFKA_RESP_ERR__QUEUE_FULL) continue;
    if (result == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE) {
      throw too_large(row_of(event), size, topic.name,
                      "message.max.bytes in the sink's properties, with the topic's "
                      "max.message.bytes and the brokers' socket.request.max.bytes");
    }
    if (result != RD_KAFKA_RESP_ERR_NO_ERROR) {
      poll();
      throw_failure({result, topic.name, {}});
    }
    ++parcel.unreported;
    parcel.bytes += size + kRecordOverhead;
    bytes_held_ += size + kRecordOverhead;
    return;
  }
}

std::optional<RowRefused> Producer::foreseen_refusal(const Record& record, std::size_t size,
                                                     const Topic& topic, const Event* event) const {
  if (!compresses_ && size > topic.max_message_bytes.value_or(size))
    return too_large(row_of(event), size, topic.name, kBrokerLimit);
  if (!record.time_ms) return std::nullopt;
  const std::int64_t ahead = ms_ahead(*record.time_ms);
  const TimeLimit& limit = ahead > 0 ? topic.ahead : topic.behind;
  if (std::abs(ahead) <= limit.ms &&
      (refused_times_.empty() || !refused_times_.contains({topic.name, *record.time_ms}))) {
    return std::nullopt;
  }
  return untimely(record, event, topic.name, ahead, limit.setting);
}

void Producer::await_first_record(const Record& record, const Topic& topic,
                                  std::int32_t partition) {
  if (partition == RD_KAFKA_PARTITION_UA)
    partition = topics_.likely_partition(topic, record.key.bytes.value_or(""));
  while (!first_records_.admit(topic, partition) && busy()) flush(2ms);
}

// Waits until half the limit is free, so that the next batches are large too.
void Producer::make_room(std::size_t size) {
  poll();
  while (busy() && bytes_held_ + size > memory_limit_ / 2) flush(2ms);
}

Producer::Parcel& Producer::parcel_for(const Record& record, std::size_t size, const Event* event) {
  Parcel own;
  if (size >= kLargeRecord && event != nullptr) own.row = describe_row(*event);
  if (record.time_ms && std::abs(ms_ahead(*record.time_ms)) > kPlausibleDelayMs)
    own.time_ms = record.time_ms;
  const bool can_share = !own.is_for_one() && busy() && !parcels_.back().ends_batch &&
                         !parcels_.back().is_for_one() && parcels_.back().bytes < kParcelSize;
  return can_share ? parcels_.back() : parcels_.emplace_back(std::move(own));
}

void Producer::end_batch(BatchId batch) {
  (busy() ? parcels_.back().ends_batch : acknowledged_) = batch;
}

void Producer::on_report(const rd_kafka_message_t& message) {
  Parcel& parcel = *static_cast<Parcel*>(message._private);
  // The library takes a batch for delivered, with no offset, once a later one is acknowledged. A
  // broker that had no record of this producer may have taken only the later one.
  const bool is_only_presumed = message.err == RD_KAFKA_RESP_ERR_NO_ERROR && message.offset < 0;
  const auto code = is_only_presumed ? RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER : message.err;
  if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
    --parcel.unreported;
    last_offset_ = message.offset;
    has_delivered_ =
        has_delivered_ ||
        !std::string_view{rd_kafka_topic_name(message.rkt)}.starts_with(kPositionTopicPrefix);
    topics_.acknowledged(message);
    first_records_.acknowledged(message);
    return;
  }
  Failure failure{code, rd_kafka_topic_name(message.rkt), parcel};
  if (!failure_ || failure.explains_more_than(*failure_)) failure_ = std::move(failure);
}

// Several times that are refused together are all reported as invalid records.
std::optional<std::int64_t> Producer::Failure::suspect_time() const {
  return code == RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP || code == RD_KAFKA_RESP_ERR_INVALID_RECORD
             ? parcel.time_ms
             : std::nullopt;
}

// A whole request fails together, and its largest or least timely record is the one to name.
bool Producer::Failure::explains_more_than(const Failure& other) const {
  if (code != other.code) return is_knock_on(other.code) && !is_knock_on(code);
  const auto distance = [](const Failure& failure) {
    const auto time_ms = failure.suspect_time();
    return time_ms ? std::abs(ms_ahead(*time_ms)) : 0;
  };
  if (suspect_time() || other.suspect_time()) return distance(*this) > distance(other);
  return !parcel.row.empty() && (other.parcel.row.empty() || parcel.bytes > other.parcel.bytes);
}

void Producer::poll(Duration timeout) {
  client_.poll(timeout);
  throw_if_fatal();
  if (failure_) throw_failure(*failure_);
  for (; busy() && parcels_.front().unreported == 0; parcels_.pop_front()) {
    bytes_held_ -= parcels_.front().bytes;
    if (parcels_.front().ends_batch) acknowledged_ = parcels_.front().ends_batch;
  }
}

void Producer::flush(Duration timeout) {
  rd_kafka_flush(client_.get(), static_cast<int>(timeout / 1ms));
  poll();
}

// A fatal error ends this producer. Unless a person must act, a new producer and a replay recover.
void Producer::throw_if_fatal() const {
  std::array<char, 512> reason{};
  const auto code = rd_kafka_fatal_error(client_.get(), reason.data(), reason.size());
  if (code == RD_KAFKA_RESP_ERR__FENCED) throw Fenced{reason.data()};
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
    const std::string cause = fmt::format("the producer has failed: {}", reason.data());
    if (code == RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
      throw denied(cause, "Write on transactional id " + transactional_id_);
    throw_error(code, cause);
  }
}

void Producer::throw_failure(const Failure& failure) const {
  const auto& [code, topic, parcel] = failure;
  if (const auto time_ms = failure.suspect_time();
      time_ms && refused_times_.emplace(topic, *time_ms).second)
    throw RetryError{fmt::format("topic {} has refused an outbox event's time", topic)};
  if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
      code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE) {
    if (!parcel.row.empty()) {
      throw StopError{too_large(parcel.row, parcel.bytes - kRecordOverhead, topic, kBrokerLimit)};
    }
    throw StopError{
        fmt::format("a batch of up to {} bytes is too large for topic {}",
                    client_.property("batch.size"), topic),
        fmt::format("raise {}, or lower batch.size in the sink's properties", kBrokerLimit)};
  }
  rd_kafka_resp_err_t cause = code;
  // The records of a transaction that has failed are only purged. Its next call says why.
  if (is_knock_on(code) && !transactional_id_.empty()) {
    const Error why{rd_kafka_begin_transaction(client_.get())};
    if (rd_kafka_error_code(why.get()) == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
      cause = RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
  }
  throw_error(cause, fmt::format("cannot write to topic {}: {}", topic, rd_kafka_err2str(cause)),
              "Write on topic " + topic);
}

}  // namespace tidemark::kafka
