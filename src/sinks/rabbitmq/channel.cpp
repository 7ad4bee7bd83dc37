#include "sinks/rabbitmq/channel.h"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "core/text.h"
#include "core/units.h"
#include "os/log.h"

namespace tidemark::rabbitmq {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kProtocolHeader = "AMQP\0\0\x09\x01"sv;

amqp_table_entry_t capability(std::string_view name) {
  return {amqp_text(name), {.kind = AMQP_FIELD_KIND_BOOLEAN, .value = {.boolean = 1}}};
}

std::string reason_in(amqp_bytes_t text) { return one_line(as_utf8(text_of(text))); }

}  // namespace

Channel::Channel(const Settings& settings, const std::string& client_name,
                 const std::stop_token& stop)
    : settings_{settings}, socket_{settings.socket, stop}, heartbeat_{settings.socket.timeout} {
  send(kProtocolHeader);
  log_in(client_name, stop);
  const auto offer = await(AMQP_CONNECTION_TUNE_METHOD).as<amqp_connection_tune_t>();
  if (offer.frame_max >= AMQP_FRAME_MIN_SIZE)
    largest_frame_ = std::min<std::size_t>(largest_frame_, offer.frame_max);
  heartbeat_ = settings.heartbeat;
  send(AMQP_CONNECTION_TUNE_OK_METHOD,
       amqp_connection_tune_ok_t{kChannel, static_cast<std::uint32_t>(largest_frame_),
                                 static_cast<std::uint16_t>(settings.heartbeat.count())});
  is_logged_in_ = true;
  call(AMQP_CONNECTION_OPEN_METHOD, amqp_connection_open_t{amqp_text(settings.virtual_host)});
  open();
}

// Without a goodbye, the broker logs a warning.
Channel::~Channel() {
  if (unsent_bytes() > 0) return;
  try {
    send(AMQP_CONNECTION_CLOSE_METHOD, amqp_connection_close_t{AMQP_REPLY_SUCCESS});
    flush();
    socket_.wait(std::chrono::milliseconds{100}, false);
  } catch (const std::exception& error) {
    log::write(log::Level::Debug, error.what());
  }
}

void Channel::log_in(const std::string& client_name, const std::stop_token& stop) {
  const std::string password = settings_.password_command.is_set()
                                   ? settings_.password_command.run(stop)
                                   : settings_.password;
  const std::string mechanism = settings_.user.empty() ? "EXTERNAL" : "PLAIN";
  const std::string_view offered =
      text_of(await(AMQP_CONNECTION_START_METHOD).as<amqp_connection_start_t>().mechanisms);
  if (offered.find(mechanism) == std::string_view::npos) {
    throw LoginRefused{fmt::format("RabbitMQ does not offer {} logins", mechanism),
                       settings_.user.empty()
                           ? "set user and password, or enable rabbitmq_auth_mechanism_ssl"
                           : "remove user and set cert_file, or add PLAIN to auth_mechanisms"};
  }
  std::array capabilities{capability("authentication_failure_close"),
                          capability("connection.blocked"), capability("publisher_confirms"),
                          capability("basic.nack")};
  std::array properties{
      text_entry("product", "Tidemark"), text_entry("connection_name", client_name),
      amqp_table_entry_t{amqp_text("capabilities"),
                         {.kind = AMQP_FIELD_KIND_TABLE,
                          .value = {.table = {capabilities.size(), capabilities.data()}}}}};
  const std::string response =
      settings_.user.empty() ? "" : '\0' + settings_.user + '\0' + password;
  send(AMQP_CONNECTION_START_OK_METHOD,
       amqp_connection_start_ok_t{{properties.size(), properties.data()},
                                  amqp_text(mechanism),
                                  amqp_text(response),
                                  amqp_text("en_US")});
}

void Channel::open() { call(AMQP_CHANNEL_OPEN_METHOD, amqp_channel_open_t{}); }
void Channel::close() { call(AMQP_CHANNEL_CLOSE_METHOD, amqp_channel_close_t{AMQP_REPLY_SUCCESS}); }

Frame Channel::await(amqp_method_number_t method) {
  for (const Instant deadline = Clock::now() + settings_.socket.timeout; Clock::now() < deadline;) {
    if (const auto frame = poll(deadline - Clock::now()); frame && frame->method == method)
      return *frame;
    if (!blocked_by_.empty()) throw RetryError{"RabbitMQ takes no messages: " + blocked_by_};
  }
  throw RetryError{fmt::format("no answer from {} in {}", settings_.socket.host,
                               duration_text(settings_.socket.timeout))};
}

void Channel::flush() {
  if (is_logged_in_ && unsent_.empty() && Clock::now() >= next_heartbeat())
    write_frame(AMQP_FRAME_HEARTBEAT, 0, {}, unsent_);
  while (unsent_bytes() > 0) {
    const std::size_t count = socket_.write_some(std::string_view{unsent_}.substr(sent_));
    if (count == 0) break;
    sent_ += count;
    last_sent_ = Clock::now();
  }
  if (sent_ < unsent_bytes()) return;
  unsent_.erase(0, std::exchange(sent_, 0));
  if (unsent_.empty() && unsent_.capacity() > 4 * kMiB) unsent_.shrink_to_fit();
}

bool Channel::receive() {
  std::array<char, 16 * kKiB> block;  // NOLINT(*-member-init): the read fills it
  const std::size_t count = socket_.read(block, false);
  if (count == 0) return false;
  reader_.feed({block.data(), count});
  last_heard_ = Clock::now();
  return true;
}

// Input comes first, since the broker says why before it hangs up.
std::optional<Frame> Channel::poll(Duration longest_wait) {
  for (bool has_waited = false;;) {
    while (const std::optional<Frame> frame = reader_.next()) {
      if (!handle(*frame)) return frame;
    }
    if (receive()) continue;
    if (Clock::now() - last_heard_ > 2 * heartbeat_)
      throw RetryError{fmt::format("no heartbeat from {} in {}", settings_.socket.host,
                                   duration_text(2 * heartbeat_))};
    flush();
    if (longest_wait <= Duration{} || std::exchange(has_waited, true)) return std::nullopt;
    socket_.wait(longest_wait, unsent_bytes() > 0);
  }
}

bool Channel::handle(const Frame& frame) {
  switch (frame.method) {
    case AMQP_CONNECTION_CLOSE_METHOD: explain(frame.as<amqp_connection_close_t>());
    case AMQP_CHANNEL_CLOSE_METHOD: {
      const auto& close = frame.as<amqp_channel_close_t>();
      send(AMQP_CHANNEL_CLOSE_OK_METHOD, amqp_channel_close_ok_t{});
      throw ChannelClosed{close.reply_code, reason_in(close.reply_text)};
    }
    case AMQP_CONNECTION_BLOCKED_METHOD:
      blocked_by_ = "it is " + reason_in(frame.as<amqp_connection_blocked_t>().reason);
      return true;
    case AMQP_CONNECTION_UNBLOCKED_METHOD: blocked_by_.clear(); return true;
    default: return frame.method == 0 && !frame.message_id;
  }
}

void Channel::explain(const amqp_connection_close_t& close) {
  const std::string cause = "RabbitMQ closed the connection: " + reason_in(close.reply_text);
  if (close.reply_code == AMQP_ACCESS_REFUSED)
    throw LoginRefused{
        cause, "correct the user and password; guest may log in only from the broker's own host"};
  if (close.reply_code == AMQP_NOT_ALLOWED) {
    throw PassingRefusal{
        cause,
        "correct the virtual host in the URL, or give the user permissions in it with "
        "rabbitmqctl set_permissions"};
  }
  throw RetryError{cause};
}

}  // namespace tidemark::rabbitmq
