#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "core/settings.h"
#include "sinks/sink.h"

namespace tidemark {

inline constexpr std::array<std::string_view, 9> kFelderaSinkKeys{
    "token",    "tenant",  "password_command", "ca_file",  "cert_file",
    "key_file", "timeout", "transactions",     "nonfinite"};

// Keeps the input tables of a Feldera pipeline equal to the source's. See
// docs/reference/feldera.md.
std::unique_ptr<Sink> make_feldera_sink(const Setting& url, const Setting& section);

}  // namespace tidemark
