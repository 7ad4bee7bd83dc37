#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/error.h"
#include "net/http_client.h"
#include "sinks/feldera/program.h"

// Sorts Feldera's refusals into those that pass by themselves and those that need a person.
namespace tidemark::feldera {

// How much of a server's text an error repeats.
inline constexpr std::size_t kLongestQuote = 300;

// `url_has_worked`: a reply that would mean a wrong URL then means a deployment or a proxy that is
// being changed.
[[noreturn]] void throw_refusal(const net::HttpResponse& response, std::string_view action,
                                bool url_has_worked);
[[noreturn]] void throw_wrong_url(std::string_view cause, bool url_has_worked);

// If the reply refuses a row among `events`, the error that names it.
std::optional<StopError> refused_row(const net::HttpResponse& response, const InputTable& table,
                                     std::string_view events);

}  // namespace tidemark::feldera
