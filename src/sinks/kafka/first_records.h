#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>

#include "sinks/kafka/topics.h"

namespace tidemark::kafka {

// Which partitions have acknowledged a record of this producer's.
//
// Until then a broker has no sequence number to hold the producer to. If it refuses the first
// batch, as a new leader may, it takes the second in its place (KAFKA-14312). So each partition's
// first record travels alone.
class FirstRecords {
 public:
  // Whether some partition of the topic has yet to acknowledge one.
  [[nodiscard]] bool lacks_any(const Topic& topic) const {
    const auto found = topics_.find(topic.handle.get());
    return found == topics_.end() || found->second.acknowledged < topic.partitions;
  }

  // False while the partition's first record is on its way.
  bool admit(const Topic& topic, std::int32_t partition) {
    State& state = topics_[topic.handle.get()].partitions[partition];
    if (state != State::Unsent) return state == State::Acknowledged;
    state = State::Sent;
    ++awaited_;
    return true;
  }

  void acknowledged(const rd_kafka_message_t& message) {
    if (awaited_ == 0) return;
    Partitions& topic = topics_[message.rkt];
    const State was = std::exchange(topic.partitions[message.partition], State::Acknowledged);
    if (was == State::Sent) --awaited_;
    if (was != State::Acknowledged) ++topic.acknowledged;
  }

 private:
  enum class State : std::uint8_t { Unsent, Sent, Acknowledged };
  struct Partitions {
    std::unordered_map<std::int32_t, State> partitions;
    int acknowledged = 0;
  };

  std::unordered_map<const rd_kafka_topic_t*, Partitions> topics_;
  // The partitions whose first record is on its way.
  int awaited_ = 0;
};

}  // namespace tidemark::kafka
