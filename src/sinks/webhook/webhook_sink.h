#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "core/settings.h"
#include "sinks/sink.h"

namespace tidemark {

inline constexpr std::array<std::string_view, 12> kWebhookSinkKeys{
    "contents", "secret",   "headers", "max_records", "max_size", "timeout",
    "user",     "password", "ca_file", "cert_file",   "key_file", "password_command"};

// JSON arrays of records, one request at a time, at least once. See docs/reference/webhook.md.
std::unique_ptr<Sink> make_webhook_sink(const Setting& url, const Setting& section);

}  // namespace tidemark
