#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "core/settings.h"
#include "sinks/sink.h"

namespace tidemark {

inline constexpr std::array<std::string_view, 5> kKafkaSinkKeys{
    "properties", "topics", "exactly_once", "transactional_id", "password_command"};

// At least once, or exactly once in Kafka transactions. See docs/reference/kafka.md.
std::unique_ptr<Sink> make_kafka_sink(const Setting& url, const Setting& section);

}  // namespace tidemark
