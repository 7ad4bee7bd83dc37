#pragma once

#include <optional>
#include <string>

#include "cli/flags.h"
#include "pipeline/drop.h"

// Each returns when it is done, and throws otherwise.
namespace tidemark {

void run_command(const PipelineFlags& flags, const std::optional<std::string>& until);
void tail_command(PipelineFlags flags);
void feldera_sql_command(const PipelineFlags& flags);
void import_command(const std::vector<std::string>& files, const std::optional<std::string>& sink);
void drop_command(const PipelineFlags& flags, DropOptions options);

}  // namespace tidemark
