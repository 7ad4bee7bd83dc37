#pragma once

#include "cli/flags.h"
#include "config/config.h"

namespace tidemark {

// Messages print commands without -c, so ./tidemark.toml is used if nothing else names a pipeline.
void default_to_config_here(PipelineFlags& flags);

// Sets the logs up, enters the pipeline's home, and gives the settings.
Setting configure_logs(PipelineFlags flags);
// As configure_logs(), and updates `flags` so that the settings can be read again from the new
// working directory.
Setting configure_logs_and_home(PipelineFlags& flags);
Config configure(const PipelineFlags& flags);

// Removes from `flags` and returns the values of --sink that are names of sinks, and not URLs.
std::vector<std::string> take_sink_names(PipelineFlags& flags);

void print_all(std::string_view text);

}  // namespace tidemark
