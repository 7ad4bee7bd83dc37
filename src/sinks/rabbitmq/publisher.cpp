#include "sinks/rabbitmq/publisher.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/units.h"
#include "format/describe_row.h"
#include "sinks/rabbitmq/topology.h"

namespace tidemark::rabbitmq {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostUnconfirmed = 4096;
constexpr std::size_t kMostUnconfirmedBytes = 4 * kMiB;
constexpr std::size_t kBytesWorthSending = 32 * kKiB;
constexpr Duration kCautionAfterNack = 10s;

}  // namespace

Publisher::Publisher(Channel& channel, const Settings& settings, const SinkSession& session)
    : channel_{channel}, settings_{settings}, session_{session} {
  select_confirms();
}

void Publisher::select_confirms() {
  channel_.call(AMQP_CONFIRM_SELECT_METHOD, amqp_confirm_select_t{});
}

std::array<std::size_t, 2> Publisher::gates_of(const Message& message) const {
  if (settings_.strict_order == StrictOrder::None) return {};
  if (settings_.strict_order == StrictOrder::Key || message.is_unordered) return {message.row};
  return {message.row, std::hash<std::string>{}(message.routing_key) | 1U};
}

bool Publisher::has_room_for(const Message& message) const {
  if (!channel_.blocked_by().empty()) return false;
  if (window_.empty()) return true;
  // Unordered messages hold no gate for their routing key, so they do not mix with those that do.
  if (settings_.strict_order == StrictOrder::RoutingKey &&
      message.is_unordered != window_.back().message.is_unordered)
    return false;
  const auto is_shut = [this](std::size_t gate) { return gates_.contains(gate); };
  return !has_refusal_ && window_.size() < kMostUnconfirmed &&
         window_bytes_ < kMostUnconfirmedBytes &&
         std::ranges::none_of(gates_of(message), is_shut) && Clock::now() >= one_by_one_until_;
}

void Publisher::publish(Message message) {
  while (!has_room_for(message)) make_progress();
  send(std::move(message));
  if (channel_.unsent_bytes() >= kBytesWorthSending) take_answers({});
}

void Publisher::settle() {
  while (!window_.empty()) make_progress();
}

void Publisher::send(Message message) {
  if (unconfirmed_++ == 0) last_answer_ = Clock::now();
  channel_.send(message.frames);
  window_bytes_ += message.frames.size();
  for (const std::size_t gate : gates_of(message)) {
    if (gate != 0) gates_.insert(gate);
  }
  window_.push_back({std::move(message)});
}

void Publisher::take_answers(Duration longest_wait) try {
  for (auto frame = channel_.poll(longest_wait); frame; frame = channel_.poll({})) on_frame(*frame);
} catch (const ChannelClosed& closed) {
  if (closed.code() != AMQP_PRECONDITION_FAILED) explain_refusal(closed, settings_);
  // The broker does not say which message it refused.
  closed_for_ = closed.what();
  on_confirm(0, true, Fate::Dropped);
  channel_.open();
  select_confirms();
  // The window is sent again before anything else, under new tags.
  first_tag_ = 1 - window_.size();
}

void Publisher::on_frame(const Frame& frame) {
  if (frame.method == AMQP_BASIC_ACK_METHOD) {
    const auto& ack = frame.as<amqp_basic_ack_t>();
    on_confirm(ack.delivery_tag, ack.multiple != 0, Fate::Taken);
  } else if (frame.method == AMQP_BASIC_NACK_METHOD) {
    const auto& nack = frame.as<amqp_basic_nack_t>();
    on_confirm(nack.delivery_tag, nack.multiple != 0, Fate::Nacked);
    one_by_one_until_ = Clock::now() + kCautionAfterNack;
  } else if (frame.message_id) {
    // Outbox events can share an id, and then all of them are sent again.
    for (Sent& sent : window_) sent.was_returned |= sent.message.id == *frame.message_id;
  }
}

// With `is_multiple`, a tag of zero means all.
void Publisher::on_confirm(std::uint64_t tag, bool is_multiple, Fate fate) {
  last_answer_ = Clock::now();
  const std::size_t end = tag == 0 ? window_.size() : tag + 1 - first_tag_;
  if (end == 0 || end > window_.size()) return;
  for (std::size_t i = is_multiple ? 0 : end - 1; i < end; ++i) {
    Sent& sent = window_[i];
    if (sent.fate != Fate::Unconfirmed) continue;
    --unconfirmed_;
    sent.fate = fate == Fate::Taken && sent.was_returned ? Fate::Unroutable : fate;
    if (sent.message.event == nullptr && fate != Fate::Dropped) sent.fate = Fate::Taken;
    has_refusal_ = has_refusal_ || sent.fate != Fate::Taken;
  }
  for (; !window_.empty() && window_.front().fate == Fate::Taken; ++first_tag_) {
    const Message& message = window_.front().message;
    window_bytes_ -= message.frames.size();
    for (const std::size_t gate : gates_of(message)) gates_.erase(gate);
    window_.pop_front();
    session_.receipts->still_working();
  }
}

// A blocked broker is waited for, since another connection would be blocked too.
void Publisher::wait_for_answers() {
  take_answers(1s);
  if (!channel_.blocked_by().empty()) {
    last_answer_ = Clock::now();
    if (last_answer_ >= next_complaint_) {
      next_complaint_ = last_answer_ + 5s;
      session_.receipts->retrying("RabbitMQ takes no messages: " + channel_.blocked_by(), nullptr);
    }
    session_.require_lease();
  } else if (unconfirmed_ > 0 && Clock::now() - last_answer_ > settings_.socket.timeout) {
    throw RetryError{fmt::format("RabbitMQ has confirmed nothing in {}",
                                 duration_text(settings_.socket.timeout))};
  }
}

std::deque<Publisher::Sent> Publisher::take_window() {
  first_tag_ += window_.size();
  window_bytes_ = 0;
  gates_.clear();
  has_refusal_ = false;
  return std::exchange(window_, {});
}

// A later change to a refused message's row is sent again too, so that it is the last.
void Publisher::make_progress() {
  if (!has_refusal_ || unconfirmed_ > 0) {
    wait_for_answers();
    return;
  }
  std::unordered_set<std::size_t> resent_rows;
  for (Sent& sent : take_window()) {
    if (sent.message.event == nullptr ||
        (sent.fate == Fate::Taken && !resent_rows.contains(sent.message.row)))
      continue;
    if (sent.message.row != 0) resent_rows.insert(sent.message.row);
    send_alone(std::move(sent.message));
  }
}

void Publisher::send_alone(Message message) {
  for (RetryPolicy retry{session_.backoff, message.row};;) {
    send(std::move(message));
    while (unconfirmed_ > 0) wait_for_answers();
    if (window_.empty()) return;
    Sent sent = std::move(take_window().front());
    const Event& event = *sent.message.event;
    const RowRefused refusal = refusal_of(sent);
    // A queue may yet be bound, and a full one emptied.
    if (sent.fate == Fate::Dropped ||
        (sent.fate == Fate::Unroutable && session_.rejects->sets_aside(event))) {
      session_.rejects->reject(event, refusal);
      return;
    }
    session_.receipts->retrying(refusal.what(), sent.fate == Fate::Unroutable ? &event : nullptr);
    const Instant now = Clock::now();
    for (const Instant until = now + retry.failed(now); Clock::now() < until;)
      take_answers(until - Clock::now());
    session_.require_lease();
    message = std::move(sent.message);
  }
}

RowRefused Publisher::refusal_of(const Sent& sent) const {
  const std::string row = describe_row(*sent.message.event);
  if (sent.fate == Fate::Dropped) {
    return {fmt::format("RabbitMQ refuses {}: {}", row, closed_for_),
            "raise the broker's max_message_size, or exclude the large column"};
  }
  if (sent.fate == Fate::Nacked) {
    return {fmt::format("a queue for routing key {} has refused {}", sent.message.routing_key, row),
            "consume from that queue, raise its limit, or bring its node back"};
  }
  return {
      fmt::format("no queue is bound to routing key {}, for {}", sent.message.routing_key, row),
      fmt::format("bind one to exchange {}, or name one in the sink's queues", settings_.exchange)};
}

}  // namespace tidemark::rabbitmq
