#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/settings.h"

namespace tidemark {

// The flags of every command that names a pipeline.
struct PipelineFlags {
  std::optional<std::string> config_file;
  std::optional<std::string> source;
  std::vector<std::string> tables;
  std::vector<std::string> sinks;
  std::optional<std::string> name;
  std::optional<std::string> state_dir;
  std::optional<std::string> format;
  std::optional<std::string> listen;
  std::optional<std::string> log_format;
  std::optional<std::string> log_level;
  bool create_tables = false;
  // `config_file` was found in the working directory, not given.
  bool is_config_implied = false;
};

// The config file, if any, with the flags laid over it. Throws UsageError.
Setting gather_settings(const PipelineFlags& flags);

}  // namespace tidemark
