#include "sinks/rabbitmq/topology.h"

#include <fmt/core.h>

#include <array>

namespace tidemark::rabbitmq {
namespace {

// The broker confirms a new quorum queue's messages at once, but saves its name only a moment
// later. Killed in between, it loses them.
constexpr Duration kTimeToSaveQueue = std::chrono::seconds{1};

template <typename Declare>
bool exists(Channel& channel, amqp_method_number_t method, Declare declare) try {
  declare.passive = 1;
  channel.call(method, declare);
  return true;
} catch (const ChannelClosed& closed) {
  if (closed.code() != AMQP_NOT_FOUND && closed.code() != AMQP_ACCESS_REFUSED) throw;
  channel.open();
  // A user who may not even look is taken to use what others have made.
  return closed.code() == AMQP_ACCESS_REFUSED && method == AMQP_EXCHANGE_DECLARE_METHOD;
}

amqp_exchange_declare_t exchange_of(const Settings& settings) {
  return {.exchange = amqp_text(settings.exchange), .type = amqp_text("topic"), .durable = 1};
}

// The nameless exchange is always there, and routes to the queue that the key names.
bool has_exchange(Channel& channel, const Settings& settings) {
  return settings.exchange.empty() ||
         exists(channel, AMQP_EXCHANGE_DECLARE_METHOD, exchange_of(settings));
}

// A queue that exists may have arguments of its owner's, with which ours would clash. True if it is
// new.
bool declare_queue(Channel& channel, const Queue& queue, const std::string& exchange) {
  std::array arguments{text_entry("x-queue-type", queue.type)};
  const amqp_queue_declare_t declare{.queue = amqp_text(queue.name),
                                     .durable = 1,
                                     .arguments = {arguments.size(), arguments.data()}};
  const bool is_new = !exists(channel, AMQP_QUEUE_DECLARE_METHOD, declare);
  if (is_new) channel.call(AMQP_QUEUE_DECLARE_METHOD, declare);
  if (exchange.empty()) return is_new;
  for (const std::string& binding : queue.bindings) {
    channel.call(AMQP_QUEUE_BIND_METHOD, amqp_queue_bind_t{.queue = amqp_text(queue.name),
                                                           .exchange = amqp_text(exchange),
                                                           .routing_key = amqp_text(binding)});
  }
  return is_new;
}

}  // namespace

void declare_topology(Channel& channel, const Settings& settings) try {
  if (!has_exchange(channel, settings))
    channel.call(AMQP_EXCHANGE_DECLARE_METHOD, exchange_of(settings));
  Instant saved_by;
  for (const Queue& queue : settings.queues) {
    if (declare_queue(channel, queue, settings.exchange) && queue.type == "quorum")
      saved_by = Clock::now() + kTimeToSaveQueue;
  }
  while (Clock::now() < saved_by) channel.poll(saved_by - Clock::now());
} catch (const ChannelClosed& closed) {
  explain_refusal(closed, settings);
}

// The right to publish is checked at once, and the message goes nowhere until a commit.
void check_topology(Channel& channel, const Settings& settings) try {
  if (!has_exchange(channel, settings)) return;
  channel.call(AMQP_TX_SELECT_METHOD, amqp_tx_select_t{});
  channel.send(AMQP_BASIC_PUBLISH_METHOD,
               amqp_basic_publish_t{.exchange = amqp_text(settings.exchange)});
  amqp_basic_properties_t none{};
  std::string content;
  write_content(none, {}, channel.largest_frame(), content);
  channel.send(content);
  channel.call(AMQP_TX_ROLLBACK_METHOD, amqp_tx_rollback_t{});
} catch (const ChannelClosed& closed) {
  // Topic permissions go by the routing key, and this one is made up.
  if (std::string_view{closed.what()}.find("access to topic") == std::string_view::npos)
    explain_refusal(closed, settings);
}

void explain_refusal(const ChannelClosed& closed, const Settings& settings) {
  const std::string cause = fmt::format("RabbitMQ says: {}", closed.what());
  if (closed.code() != AMQP_ACCESS_REFUSED) throw RetryError{cause};
  throw PassingRefusal{
      cause, fmt::format("give {} that permission with rabbitmqctl "
                         "set_permissions; docs/reference/rabbitmq.md lists what it needs",
                         settings.user.empty() ? "the user" : settings.user)};
}

}  // namespace tidemark::rabbitmq
