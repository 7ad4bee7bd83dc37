#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "core/settings.h"
#include "sinks/sink.h"

namespace tidemark {

inline constexpr std::array<std::string_view, 1> kStdoutSinkKeys{"contents"};

// JSON lines on standard output, at least once. Durable means as much as can be known from this
// side: synced if it is a file, taken by the reader if it is a pipe, and otherwise written.
std::unique_ptr<Sink> make_stdout_sink(const Setting& url, const Setting& section);

}  // namespace tidemark
