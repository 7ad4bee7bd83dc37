#include "cli/commands/command_support.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "cli/config_reader.h"
#include "cli/pipeline_home.h"
#include "core/error.h"
#include "os/file.h"

namespace tidemark {
namespace {

constexpr const char* kConfigHere = "tidemark.toml";

// A pipeline that was run with flags alone is named by no flags, and keeps that meaning.
bool has_another_default_pipeline() {
  const std::filesystem::path state = read_state_dir(gather_settings({}));
  std::error_code missing;
  if (!std::filesystem::exists(state, missing)) return false;
  try {
    return read_state_dir(gather_settings({.config_file = kConfigHere})) != state;
  } catch (const UsageError&) {
    return true;
  }
}

}  // namespace

void default_to_config_here(PipelineFlags& flags) {
  std::error_code missing;
  if (flags.config_file || flags.source || flags.name || flags.state_dir ||
      environment_names_a_source() || !std::filesystem::is_regular_file(kConfigHere, missing) ||
      has_another_default_pipeline())
    return;
  flags.config_file = kConfigHere;
  flags.is_config_implied = true;
}

Setting configure_logs_and_home(PipelineFlags& flags) {
  // So that an error in the config file is already in the form that the flag asks for.
  if (flags.log_format == "json") log::configure({.format = log::Format::Json});
  Setting settings = gather_settings(flags);
  log::configure(read_log_options(settings));
  if (flags.is_config_implied) log::info("using ./{}", kConfigHere);
  enter_pipeline_home(flags, settings);
  return settings;
}

Setting configure_logs(PipelineFlags flags) { return configure_logs_and_home(flags); }

Config configure(const PipelineFlags& flags) { return read_config(configure_logs(flags)); }

std::vector<std::string> take_sink_names(PipelineFlags& flags) {
  std::vector<std::string> names = std::exchange(flags.sinks, {});
  const auto is_url = [](const std::string& text) { return text.find(':') != std::string::npos; };
  std::ranges::copy_if(names, std::back_inserter(flags.sinks), is_url);
  std::erase_if(names, is_url);
  return names;
}

void print_all(std::string_view text) {
  fmt::print("{}", text);
  if (std::fflush(stdout) != 0) throw FileError{"write to", "stdout", errno};
}

}  // namespace tidemark
