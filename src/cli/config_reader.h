#pragma once

#include "config/config.h"
#include "core/settings.h"
#include "os/log.h"

namespace tidemark {

// Whether libpq's variables stand in for a missing URL.
bool environment_names_a_source();

// These throw UsageError.
std::filesystem::path read_state_dir(const Setting& root);
Config read_config(const Setting& root);
log::Options read_log_options(const Setting& root);

}  // namespace tidemark
