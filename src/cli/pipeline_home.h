// Finds a pipeline from any directory.
//
// A relative state_dir, as the default is, is looked for in the working directory, beside the
// config file, and where `run` last had it. A new one is made beside the config file. Sinks' paths
// may be relative too, so a command then works in the directory that the pipeline was first run in.
#pragma once

#include "cli/flags.h"

namespace tidemark {

// May change the working directory, and then makes the config file's path absolute. May set
// state_dir in `settings`. Call before starting threads.
void enter_pipeline_home(PipelineFlags& flags, Setting& settings);
// For `run`, after enter_pipeline_home(): records the working directory for commands that start
// elsewhere.
void record_pipeline_home(const PipelineFlags& flags, const Setting& settings);
// On a reload, carries over the state_dir that enter_pipeline_home() found.
void keep_found_state_dir(const Setting& running, Setting& fresh);

}  // namespace tidemark
