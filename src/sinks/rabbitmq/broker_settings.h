#pragma once

#include <string>
#include <vector>

#include "core/settings.h"
#include "net/socket.h"
#include "os/password_command.h"

namespace tidemark::rabbitmq {

// AMQP's short strings, such as names and routing keys.
inline constexpr std::size_t kLongestName = 255;

struct Queue {
  std::string name;
  std::string type = "quorum";
  std::vector<std::string> bindings{"#"};
};

// What no two unconfirmed messages may share, so that one cannot overtake another that is refused.
enum class StrictOrder : std::uint8_t { RoutingKey, Key, None };

// See docs/reference/rabbitmq.md.
struct Settings {
  net::SocketOptions socket;
  std::string virtual_host = "/";
  // Empty to be known by the client certificate.
  std::string user;
  std::string password;
  PasswordCommand password_command;
  std::chrono::seconds heartbeat{30};
  std::string exchange = "amq.topic";
  std::vector<Queue> queues;
  StrictOrder strict_order = StrictOrder::RoutingKey;
};

Settings read_settings(const Setting& url, const Setting& section);

}  // namespace tidemark::rabbitmq
