#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <source_location>

#include "cli/commands/command_support.h"
#include "cli/commands/commands.h"
#include "cli/init/draft.h"
#include "core/error.h"
#include "core/text.h"
#include "os/file.h"
#include "os/log.h"
#include "os/process.h"
#include "sinks/registry.h"

namespace tidemark {
namespace {

std::string shell_word(const std::string& text) {
  const auto is_plain = [](std::string_view part) { return percent_encode(part) == part; };
  if (std::ranges::all_of(split(text, '/'), is_plain)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? R"('\'')" : std::string{c};
  return word + '\'';
}

void write_new_file(const std::string& path, std::string_view text) {
  const File file{path, O_WRONLY | O_CREAT | O_EXCL};
  try {
    file.write_at(0, text);
  } catch (const FileError&) {
    // A part of a config would stand in the way of the next attempt.
    remove_file(path);
    throw;
  }
}

void say_what_comes_next(const init::Draft& draft, const PipelineFlags& flags,
                         const std::optional<std::string>& output) {
  for (const Problem& problem : draft.problems)
    log::warning("{}. Fix: {}", problem.cause, problem.fix);
  if (draft.suggests_rules)
    log::warning("some columns look sensitive. The config has rules to hide them, which are off");
  for (const std::string& variable : draft.variables)
    log::info("the config holds no secret, so set the environment variable {}", variable);
  // `check` fails until Feldera's program has the tables.
  const bool has_feldera = std::ranges::any_of(
      flags.sinks, [](const std::string& url) { return sink_kind(url) == "feldera"; });
  log::info("{}. Next: tidemark {} -c {}",
            output ? "wrote " + *output : "save this config as tidemark.toml",
            has_feldera ? "feldera-sql" : "check", shell_word(output.value_or("tidemark.toml")));
}

}  // namespace

void init_command(const PipelineFlags& flags, const std::optional<std::string>& output) try {
  std::error_code unknown;
  if (output && std::filesystem::exists(std::filesystem::symlink_status(*output, unknown))) {
    throw UsageError{fmt::format("{} exists, and init overwrites nothing", *output),
                     "remove it, or give --output another name"};
  }
  // A survey's own warnings are about all that it sees, which is more than the config will list.
  log::divert_warn_once([](std::string_view, std::string_view, std::source_location) {});
  const init::Draft draft = init::draft_config(gather_settings(flags), stop_on_signals());
  if (output) {
    write_new_file(*output, draft.text);
  } else {
    print_all(draft.text);
  }
  say_what_comes_next(draft, flags, output);
} catch (const Cancelled&) {
  throw StopError{"interrupted", "run init again"};
} catch (const PassingRefusal& refusal) {
  throw StopError{refusal.as_mistake().cause(), refusal.as_mistake().fix()};
} catch (const RetryError& error) {
  throw StopError{error.what(), "start that server, or correct its address in --source"};
}

}  // namespace tidemark
