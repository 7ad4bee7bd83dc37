#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "core/settings.h"
#include "sinks/sink.h"

namespace tidemark {

inline constexpr std::array<std::string_view, 4> kFileSinkKeys{"contents", "segment_size",
                                                               "retention_size", "retention_age"};

// JSON lines in a directory of append-only segments, exactly once.
std::unique_ptr<Sink> make_file_sink(const Setting& url, const Setting& section);

}  // namespace tidemark
