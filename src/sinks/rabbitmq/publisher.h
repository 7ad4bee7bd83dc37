#pragma once

#include <array>
#include <deque>
#include <unordered_set>

#include "sinks/rabbitmq/channel.h"
#include "sinks/sink.h"

namespace tidemark::rabbitmq {

struct Message {
  // The publish and its content.
  std::string frames;
  std::string id;
  std::string routing_key;
  // A hash of the record's key and its table, or else its routing key. Zero without a key.
  std::size_t row = 0;
  // A row that was read from its table, which has no order among others that were.
  bool is_unordered = false;
  // The event must live until settle() has returned. Null for a heartbeat, which may be lost.
  const Event* event = nullptr;
};

// Publishes with many messages unconfirmed, until the broker refuses one. It then lets the others
// settle, and sends what was refused one by one, so that nothing further can overtake it.
//
// A queue can refuse one message and take the next, and AMQP cannot tell beforehand whether it may.
// To send both again would not mend their order, since a consumer drops the repeat by its id. So
// two messages that must stay in order share a gate, and are never unconfirmed together.
class Publisher {
 public:
  // All three arguments must outlive the Publisher.
  Publisher(Channel& channel, const Settings& settings, const SinkSession& session);

  void publish(Message message);
  // Returns once some queue holds each message, or it has been rejected.
  void settle();
  // Keeps an idle connection alive.
  void tend() { take_answers({}); }

 private:
  enum class Fate : std::uint8_t { Unconfirmed, Taken, Unroutable, Nacked, Dropped };

  struct Sent {
    Message message;
    Fate fate = Fate::Unconfirmed;
    // Its confirm is yet to come, and will not mean that a queue took it.
    bool was_returned = false;
  };

  void select_confirms();
  // The hashes of the message's row and routing key, as far as strict_order uses them. Zero for
  // none.
  [[nodiscard]] std::array<std::size_t, 2> gates_of(const Message& message) const;
  [[nodiscard]] bool has_room_for(const Message& message) const;
  void send(Message message);
  void take_answers(Duration longest_wait);
  void on_frame(const Frame& frame);
  void on_confirm(std::uint64_t tag, bool is_multiple, Fate fate);
  void wait_for_answers();
  void make_progress();
  std::deque<Sent> take_window();
  void send_alone(Message message);
  [[nodiscard]] RowRefused refusal_of(const Sent& sent) const;

  Channel& channel_;
  const Settings& settings_;
  const SinkSession& session_;
  // From the oldest that has not been taken, whose delivery tag is `first_tag_`.
  std::deque<Sent> window_;
  std::uint64_t first_tag_ = 1;
  std::size_t window_bytes_ = 0;
  std::size_t unconfirmed_ = 0;
  std::unordered_set<std::size_t> gates_;
  bool has_refusal_ = false;
  // Why the channel was last closed on us.
  std::string closed_for_;
  Instant last_answer_;
  Instant next_complaint_;
  // A queue that was full is likely to be so again.
  Instant one_by_one_until_;
};

}  // namespace tidemark::rabbitmq
