#pragma once

#include "sinks/rabbitmq/channel.h"

// The exchange, queues and bindings that a sink's settings name.
namespace tidemark::rabbitmq {

// Declares the exchange and queues that are missing, and binds the queues.
void declare_topology(Channel& channel, const Settings& settings);
// Changes nothing, and so cannot tell whether the user may make what is missing.
void check_topology(Channel& channel, const Settings& settings);

// For a refusal that is not about one message.
[[noreturn]] void explain_refusal(const ChannelClosed& closed, const Settings& settings);

}  // namespace tidemark::rabbitmq
