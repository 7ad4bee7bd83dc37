#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "core/settings.h"
#include "sinks/sink.h"

namespace tidemark {

inline constexpr std::array<std::string_view, 12> kRabbitMqSinkKeys{
    "exchange", "routing_key", "queues",           "strict_order", "heartbeat", "timeout",
    "user",     "password",    "password_command", "ca_file",      "cert_file", "key_file"};

// A persistent message for each record, confirmed by the broker, at least once. See
// docs/reference/rabbitmq.md.
std::unique_ptr<Sink> make_rabbitmq_sink(const Setting& url, const Setting& section);

}  // namespace tidemark
