// What librdkafka's complaints about TLS and SASL mean, and how to mend them.
#pragma once

#include <librdkafka/rdkafka.h>

#include <optional>
#include <string_view>

#include "core/error.h"
#include "sinks/kafka/kafka_settings.h"

namespace tidemark::kafka {

inline constexpr std::string_view kNewerLibraryFix =
    "install the package that ./dev package makes, or build with librdkafka 2.6.1 or later";

// The SASL mechanism that the properties name, under either spelling. Empty if none is set.
std::string sasl_mechanism(const Properties& properties);

// The property that takes what password_command prints. Nothing if the login has no password.
std::optional<std::string_view> password_property(const Properties& properties);

// Nothing unless the error is a refusal. The library gives the same codes for a connection that
// merely broke during its handshake.
std::optional<LoginRefused> login_refusal(const Settings& settings, rd_kafka_resp_err_t code,
                                          std::string_view reason);

}  // namespace tidemark::kafka
