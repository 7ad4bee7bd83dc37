#pragma once

#include <stop_token>

#include "core/error.h"
#include "sinks/rabbitmq/broker_settings.h"
#include "sinks/rabbitmq/frames.h"

namespace tidemark::rabbitmq {

// The broker has refused something, and has dropped all that was sent after it.
class ChannelClosed : public RetryError {
 public:
  ChannelClosed(int code, const std::string& reason) : RetryError{reason}, code_{code} {}
  [[nodiscard]] int code() const { return code_; }

 private:
  int code_;
};

// One logged-in connection and its one channel. Heartbeats are sent only while it is polled.
class Channel {
 public:
  // Connects, logs in and opens the channel. `settings` must outlive the Channel.
  Channel(const Settings& settings, const std::string& client_name, const std::stop_token& stop);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  void stop_on(const std::stop_token& stop) { socket_.stop_on(stop); }
  // Opens the channel again, after ChannelClosed or close().
  void open();
  void close();

  // Both only queue the frames, which poll() then sends.
  void send(std::string_view frames) { unsent_ += frames; }
  template <typename Fields>
  void send(amqp_method_number_t method, Fields fields) {
    write_method(method, &fields, unsent_);
  }
  // Sends a method and waits for its reply, whose method number is one higher.
  template <typename Fields>
  void call(amqp_method_number_t method, Fields fields) {
    send(method, fields);
    await(method + 1);
  }
  // Sends what it can, and returns the next frame that is not about the connection or the channel
  // itself, if one comes in time. Throws ChannelClosed.
  std::optional<Frame> poll(Duration longest_wait);

  [[nodiscard]] std::size_t unsent_bytes() const { return unsent_.size() - sent_; }
  [[nodiscard]] std::size_t largest_frame() const { return largest_frame_; }
  // Why the broker takes no messages for now. Empty if it does.
  [[nodiscard]] const std::string& blocked_by() const { return blocked_by_; }
  [[nodiscard]] Instant next_heartbeat() const { return last_sent_ + (heartbeat_ / 2); }

 private:
  void log_in(const std::string& client_name, const std::stop_token& stop);
  Frame await(amqp_method_number_t method);
  void flush();
  bool receive();
  // Whether the frame was about the connection or the channel itself.
  bool handle(const Frame& frame);
  [[noreturn]] static void explain(const amqp_connection_close_t& close);

  const Settings& settings_;
  net::Socket socket_;
  FrameReader reader_;
  std::string unsent_;
  std::size_t sent_ = 0;
  std::size_t largest_frame_ = AMQP_DEFAULT_FRAME_SIZE;
  Duration heartbeat_;
  Instant last_sent_ = Clock::now();
  Instant last_heard_ = Clock::now();
  std::string blocked_by_;
  bool is_logged_in_ = false;
};

}  // namespace tidemark::rabbitmq
