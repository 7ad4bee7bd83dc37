#pragma once

#include <memory>
#include <string_view>

#include "core/settings.h"
#include "sinks/sink.h"

namespace tidemark {

// Makes the sink that a [sinks.NAME] section describes. Rejects keys that neither the pipeline nor
// that kind of sink knows. Throws UsageError.
std::unique_ptr<Sink> make_sink(const Setting& section);

// Whether the section describes a sink that carries events in a format of the user's choice.
bool takes_format(const Setting& section);

// The kind of sink that a URL names, such as "file". Empty if there is none.
std::string_view sink_kind(std::string_view url);

}  // namespace tidemark
