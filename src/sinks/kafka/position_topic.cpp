#include "sinks/kafka/position_topic.h"

#include <fmt/core.h>

#include "format/record_encoder.h"
#include "os/log.h"
#include "sinks/kafka/preflight.h"

namespace tidemark::kafka {
namespace {

// Hosted services each have their own bounds on segments, so those are left to the broker.
TopicSettings position_topic_settings(const TopicSettings& user) {
  TopicSettings settings{.create = user.create,
                         .brokers_create = user.brokers_create,
                         .partitions = 1,
                         .replication = user.replication,
                         .compact = true};
  if (const auto least = user.config.find("min.insync.replicas"); least != user.config.end())
    settings.config.insert(*least);
  return settings;
}

// A topic that a broker or a person made may drop the position after a quiet week.
void keep_positions_for_good(Admin& admin, const std::string& topic, Admin::Mode mode) {
  auto config = admin.topic_config(topic);
  if (!config || config->text("cleanup.policy").find("delete") == std::string::npos ||
      config->text("retention.ms") == "-1") {
    return;
  }
  config->overrides["cleanup.policy"] = "compact";
  if (!admin.configure(topic, config->overrides, mode)) {
    throw StopError{fmt::format("topic {} would let the position in it expire", topic),
                    "set cleanup.policy=compact on topic " + topic};
  }
  if (mode == Admin::Mode::Real) log::info("made topic {} a compacted one", topic);
}

// Where a reader stops: at a record that it must see, or else at the last committed one.
struct Limit {
  std::int64_t offset = 0;
  bool is_record = false;
};

// The value of the last record of that key, from `first` on.
std::optional<std::string> last_value(Client& consumer, const std::string& topic,
                                      std::string_view key, std::int64_t first, Limit last) {
  const TopicHandle handle = consumer.topic(topic);
  if (rd_kafka_consume_start(handle.get(), 0, first) != 0) {
    throw_error(rd_kafka_last_error(), "cannot start reading topic " + topic);
  }
  const auto stop_reading = [](rd_kafka_topic_t* started) { rd_kafka_consume_stop(started, 0); };
  const std::unique_ptr<rd_kafka_topic_t, decltype(stop_reading)> reading{handle.get()};

  std::optional<std::string> value;
  consumer.keep_trying("read topic " + topic, Client::kPatience, [&](int timeout_ms) {
    using Message = Owned<rd_kafka_message_t, rd_kafka_message_destroy>;
    while (const Message message{rd_kafka_consume(handle.get(), 0, timeout_ms)}) {
      if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        if (last.is_record) continue;
        return true;
      }
      if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
        throw_error(
            message->err,
            fmt::format("cannot read topic {}: {}", topic, rd_kafka_message_errstr(message.get())),
            "Read on topic " + topic);
      }
      if (message->offset >= last.offset) return true;
      if (std::string_view{static_cast<const char*>(message->key), message->key_len} != key)
        continue;
      value = std::string_view{static_cast<const char*>(message->payload), message->len};
    }
    return false;
  });
  return value;
}

std::optional<StoredPosition> read_position(const Settings& settings, const std::string& id,
                                            Limit last, const std::stop_token& stop) {
  const std::string topic = PositionTopic::name_for(id);
  Client consumer{settings,
                  {{"isolation.level", "read_committed"},
                   {"auto.offset.reset", "earliest"},
                   {"enable.auto.commit", "false"},
                   {"enable.auto.offset.store", "false"},
                   {"enable.partition.eof", "true"},
                   {"fetch.wait.max.ms", "10"},
                   {"queued.max.messages.kbytes", "1024"}},
                  stop};
  for (std::int64_t window = 256;; window *= 64) {
    const std::int64_t first = std::max<std::int64_t>(last.offset - window, 0);
    if (const auto value = last_value(consumer, topic, id, first, last))
      return StoredPosition::parse(
          *value, "the position in topic " + topic,
          "delete that topic; changes that were not confirmed may then repeat");
    if (first == 0) return std::nullopt;
  }
}

}  // namespace

PositionTopic::PositionTopic(const Settings& settings, Producer& producer,
                             std::string transactional_id)
    : settings_{settings},
      producer_{producer},
      key_{std::move(transactional_id)},
      topic_{producer.topics().prepare(name_for(key_), position_topic_settings(settings.topics))} {
  Admin admin{producer.client()};
  keep_positions_for_good(admin, topic_.name, Admin::Mode::Real);
}

std::string PositionTopic::name_for(const std::string& transactional_id) {
  return legal_topic(fmt::format("{}{}", kPositionTopicPrefix, transactional_id));
}

std::optional<StoredPosition> PositionTopic::check(const Settings& settings, Client& producer,
                                                   const std::string& transactional_id,
                                                   const std::stop_token& stop) {
  const std::string name = name_for(transactional_id);
  Admin admin{producer};
  check_topics(admin, {{name, {position_topic_settings(settings.topics)}}});
  const auto ends = admin.ends(admin.describe({name}));
  if (ends.empty()) return std::nullopt;
  keep_positions_for_good(admin, name, Admin::Mode::Trial);
  return read_position(settings, transactional_id, {ends.at(name).at(0)}, stop);
}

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
  return read_position(settings_, key_, {probe_offset, true}, stop);
}

}  // namespace tidemark::kafka
