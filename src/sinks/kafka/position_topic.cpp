#include "sinks/kafka/position_topic.h"

#include <fmt/core.h>

#include "format/record_encoder.h"

namespace tidemark::kafka {
namespace {

// Small segments, so that compaction soon removes old positions.
TopicSettings position_topic_settings(const TopicSettings& user) {
  return {.create = user.create,
          .partitions = 1,
          .replication = user.replication,
          .compact = true,
          .config = {{"segment.bytes", "16777216"}}};
}

// The value of the last record of that key, from `first` up to `last`, which must be a record's.
std::optional<std::string> last_value(Client& consumer, const std::string& topic,
                                      std::string_view key, std::int64_t first, std::int64_t last) {
  const TopicHandle handle = consumer.topic(topic);
  if (rd_kafka_consume_start(handle.get(), 0, first) != 0) {
    throw_error(rd_kafka_last_error(), "cannot start reading topic " + topic);
  }
  const auto stop_reading = [](rd_kafka_topic_t* started) { rd_kafka_consume_stop(started, 0); };
  const std::unique_ptr<rd_kafka_topic_t, decltype(stop_reading)> reading{handle.get()};

  std::optional<std::string> value;
  consumer.keep_trying("read topic " + topic, [&](int timeout_ms) {
    using Message = Owned<rd_kafka_message_t, rd_kafka_message_destroy>;
    while (const Message message{rd_kafka_consume(handle.get(), 0, timeout_ms)}) {
      if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) continue;
      if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
        throw_error(message->err, fmt::format("cannot read topic {}: {}", topic,
                                              rd_kafka_message_errstr(message.get())));
      }
      if (message->offset >= last) return true;
      if (std::string_view{static_cast<const char*>(message->key), message->key_len} != key)
        continue;
      value = std::string_view{static_cast<const char*>(message->payload), message->len};
    }
    return false;
  });
  return value;
}

}  // namespace

PositionTopic::PositionTopic(const Settings& settings, Producer& producer,
                             std::string transactional_id)
    : settings_{settings},
      producer_{producer},
      key_{std::move(transactional_id)},
      topic_{producer.topics().prepare(legal_topic(fmt::format("{}{}", kPositionTopicPrefix, key_)),
                                       position_topic_settings(settings.topics))} {}

void PositionTopic::write(const StoredPosition& stored) {
  const std::string value = stored.text();
  producer_.send({.key = {key_}, .value = {value}}, topic_, 0, nullptr);
}

void PositionTopic::write_probe() {
  const std::string key = key_ + " probe";
  producer_.send({.key = {key}, .value = {"{}"}}, topic_, 0, nullptr);
}

std::optional<StoredPosition> PositionTopic::read_before(std::int64_t probe_offset,
                                                         const std::stop_token& stop) const {
  Client consumer{settings_,
                  {{"isolation.level", "read_committed"},
                   {"auto.offset.reset", "earliest"},
                   {"enable.auto.commit", "false"},
                   {"enable.auto.offset.store", "false"},
                   {"fetch.wait.max.ms", "10"},
                   {"queued.max.messages.kbytes", "1024"}},
                  stop};
  for (std::int64_t window = 256;; window *= 64) {
    const std::int64_t first = std::max<std::int64_t>(probe_offset - window, 0);
    if (const auto value = last_value(consumer, topic_.name, key_, first, probe_offset))
      return StoredPosition::parse(*value, "the position in topic " + topic_.name,
                                   "delete that topic to have the tables loaded again");
    if (first == 0) return std::nullopt;
  }
}

}  // namespace tidemark::kafka
