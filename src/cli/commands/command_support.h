#pragma once

#include "cli/flags.h"
#include "config/config.h"

namespace tidemark {

// Sets the logs up, enters the pipeline's home, and gives the settings.
Setting configure_logs(PipelineFlags flags);
// Likewise, and leaves `flags` good for reading the settings again.
Setting configure_logs_and_home(PipelineFlags& flags);
Config configure(const PipelineFlags& flags);

// For a command whose --sink may name a sink of the config, where elsewhere it gives a URL.
std::vector<std::string> take_sink_names(PipelineFlags& flags);

void print_all(std::string_view text);

}  // namespace tidemark
