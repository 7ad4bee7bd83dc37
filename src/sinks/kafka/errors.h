#pragma once

#include <librdkafka/rdkafka.h>

#include <string>
#include <string_view>

#include "core/error.h"

namespace tidemark::kafka {

// A refusal that is a mistake in a new pipeline, and may pass by itself in one that has been
// delivering: ACLs that are being replaced, or brokers that are restarting.
class MayPass : public StopError {
 public:
  using StopError::StopError;
};

class NoAnswer : public RetryError {
 public:
  using RetryError::RetryError;
};

// `grant` is such as "Write on topic orders".
MayPass denied(std::string_view cause, std::string_view grant);

// Sorts an error into retry or stop. `grant` is what the request needs, if that is known.
[[noreturn]] void throw_error(
    rd_kafka_resp_err_t code, const std::string& cause,
    std::string_view grant = "the ACLs that docs/reference/kafka.md lists");

}  // namespace tidemark::kafka
