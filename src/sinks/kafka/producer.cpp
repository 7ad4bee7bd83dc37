#include "sinks/kafka/producer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/units.h"
#include "format/describe_row.h"

namespace tidemark::kafka {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kParcelSize = 64 * kKiB;
constexpr std::size_t kLargeRecord = 8 * kKiB;
// The library's own structures for one record.
constexpr std::size_t kRecordOverhead = 400;

Properties producer_defaults(const Settings& settings, const std::string& transactional_id) {
  Properties properties{{"enable.idempotence", "true"},
                        {"acks", "all"},
                        {"partitioner", "murmur2_random"},
                        // Long, and cut short by flush(). The library spins while it has a batch
                        // ready and five in flight, which many small batches bring about.
                        {"linger.ms", "20"},
                        {"allow.auto.create.topics", settings.topics.create ? "false" : "true"},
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
      client_{settings, producer_defaults(settings, setup.transactional_id), setup.stop,
              [this](const rd_kafka_message_t& message) { on_report(message); }} {}

void Producer::send(const Record& record, const Topic& topic, std::int32_t partition,
                    const Event* event) {
  const std::size_t size = size_of(record);
  const auto row = [&] {
    return event == nullptr ? "a heartbeat or position" : describe_row(*event);
  };
  // Caught here, no later record of the same key overtakes it.
  if (!compresses_ && size > topic.max_message_bytes.value_or(size)) {
    throw too_large(row(), size, topic.name, kBrokerLimit);
  }
  if (bytes_held_ + size > memory_limit_) make_room(size);

  for (;; poll(100ms)) {
    Parcel& parcel = parcel_for(size, event);
    const auto result = produce(client_.get(), record, topic, partition, &parcel);
    if (result == RD_KAFKA_RESP_ERR__QUEUE_FULL) continue;
    if (result == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE) {
      throw too_large(row(), size, topic.name,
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

// Room for many records, so that the next batches are large too.
void Producer::make_room(std::size_t size) {
  poll();
  while (busy() && bytes_held_ + size > memory_limit_ / 2) flush(2ms);
}

Producer::Parcel& Producer::parcel_for(std::size_t size, const Event* event) {
  if (size >= kLargeRecord && event != nullptr)
    return parcels_.emplace_back(Parcel{.row = describe_row(*event)});
  const bool has_room = busy() && !parcels_.back().ends_batch && parcels_.back().row.empty() &&
                        parcels_.back().bytes < kParcelSize;
  return has_room ? parcels_.back() : parcels_.emplace_back();
}

void Producer::end_batch(BatchId batch) {
  (busy() ? parcels_.back().ends_batch : acknowledged_) = batch;
}

void Producer::on_report(const rd_kafka_message_t& message) {
  Parcel& parcel = *static_cast<Parcel*>(message._private);
  if (message.err == RD_KAFKA_RESP_ERR_NO_ERROR) {
    --parcel.unreported;
    last_offset_ = message.offset;
    return;
  }
  // A whole request fails together, and its largest record is the one to name.
  if (!failure_ || (failure_->code == message.err && !parcel.row.empty() &&
                    (failure_->parcel.row.empty() || parcel.bytes > failure_->parcel.bytes))) {
    failure_ = {message.err, rd_kafka_topic_name(message.rkt), parcel};
  }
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

// A new producer and a replay mend any of these that a person need not.
void Producer::throw_if_fatal() const {
  std::array<char, 512> reason{};
  const auto code = rd_kafka_fatal_error(client_.get(), reason.data(), reason.size());
  if (code == RD_KAFKA_RESP_ERR__FENCED) throw Fenced{reason.data()};
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
    throw_error(code, fmt::format("the producer has failed: {}", reason.data()));
  }
}

void Producer::throw_failure(const Failure& failure) const {
  const auto& [code, topic, parcel] = failure;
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
  throw_error(code, fmt::format("cannot write to topic {}: {}", topic, rd_kafka_err2str(code)));
}

}  // namespace tidemark::kafka
