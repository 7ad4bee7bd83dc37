#include "cli/pipeline_home.h"

#include <unistd.h>

#include "cli/config_reader.h"
#include "core/digest.h"
#include "core/text.h"
#include "os/file.h"
#include "os/log.h"
#include "os/process.h"
#include "sources/registry.h"

namespace tidemark {
namespace {

namespace fs = std::filesystem;

// In the state directory: the pipeline's working directory, if it is not the one that the state
// directory's own path starts from.
constexpr const char* kWorkingDirectoryFile = "working-directory";
// Both kinds of note are this line, and a path.
constexpr std::string_view kPathNoteHeader = "tidemark path 1\n";

std::optional<fs::path> read_path_note(const fs::path& file) {
  const auto text = ::access(file.c_str(), R_OK) == 0 ? read_file(file) : std::nullopt;
  if (!text || !text->starts_with(kPathNoteHeader)) return std::nullopt;
  return text->substr(kPathNoteHeader.size());
}

void write_path_note(const fs::path& file, const fs::path& path) {
  if (read_path_note(file) == path) return;
  make_directories(file.parent_path());
  replace_file(file, std::string{kPathNoteHeader} + path.string());
}

bool holds_state(const fs::path& directory) {
  std::error_code missing;
  return std::ranges::any_of(fs::directory_iterator{directory, missing}, [](const auto& entry) {
    return entry.path().filename() != kWorkingDirectoryFile;
  });
}

bool is_working_directory(const fs::path& directory) {
  std::error_code missing;
  return fs::equivalent(directory, ".", missing);
}

// Nothing without a config file, or for one that is a pipe.
std::optional<fs::path> config_directory(const PipelineFlags& flags) {
  std::error_code missing;
  if (!flags.config_file || !fs::is_regular_file(*flags.config_file, missing)) return std::nullopt;
  fs::path directory = fs::absolute(*flags.config_file).parent_path();
  if (directory == "/dev" || directory == "/dev/fd") return std::nullopt;
  return directory;
}

// The file under XDG_STATE_HOME that records a pipeline's directory. A pipeline is identified by
// its name, and its config file or its source.
std::optional<fs::path> home_note(const PipelineFlags& flags, const Setting& settings) {
  fs::path root = environment_variable("XDG_STATE_HOME").value_or("");
  if (root.empty()) root = fs::path{environment_variable("HOME").value_or("")} / ".local/state";
  const Setting* const url = settings.find("source")->find("url");
  const std::string source = url == nullptr ? "" : url->string();
  if (root.is_relative() || source_url_problem(source)) return std::nullopt;
  const std::string known_by = config_directory(flags)
                                   ? fs::weakly_canonical(flags.config_file.value_or("")).string()
                                   : source_address(source);
  const std::string name = read_state_dir(settings).filename();
  return root / "tidemark" / hex(sha256(known_by + '\n' + name).substr(0, 16));
}

std::optional<fs::path> find_home(const PipelineFlags& flags, const Setting& settings) {
  const fs::path state = read_state_dir(settings);
  if (holds_state(state)) return fs::current_path();
  const std::optional<fs::path> note = home_note(flags, settings);
  for (const auto& home : {config_directory(flags), note ? read_path_note(*note) : std::nullopt}) {
    if (home && holds_state(*home / state)) return home;
  }
  return std::nullopt;
}

}  // namespace

void enter_pipeline_home(PipelineFlags& flags, Setting& settings) {
  const fs::path state = read_state_dir(settings);
  // A path on the command line starts from where the user is.
  if (flags.state_dir || state.is_absolute()) return;
  std::optional<fs::path> home = find_home(flags, settings);
  fs::path working = home.value_or(".");
  if (home) {
    std::error_code missing;
    const auto noted = read_path_note(*home / state / kWorkingDirectoryFile);
    if (noted && fs::is_directory(*noted, missing)) working = *noted;
  } else if (settings.find("state_dir") == nullptr) {
    home = config_directory(flags);
    if (home && ::access(home->c_str(), W_OK) != 0) home.reset();
  }
  if (!is_working_directory(working)) {
    if (flags.config_file) flags.config_file = fs::absolute(*flags.config_file);
    if (::chdir(working.c_str()) != 0) throw FileError{"enter", working, errno};
    log::info("working in {}, where this pipeline was first run", working.string());
  }
  if (home && !is_working_directory(*home))
    settings.set("state_dir", "the default", (*home / state.parent_path()).string());
}

// A pipeline runs as well without the note among the user's files, and many have no home directory.
void record_pipeline_home(const PipelineFlags& flags, const Setting& settings) {
  if (flags.state_dir) return;
  const fs::path state = read_state_dir(settings);
  const std::optional<fs::path> beside_config = config_directory(flags);
  if (state.is_absolute()) {
    if (beside_config && state.parent_path() == *beside_config / ".tidemark")
      write_path_note(state / kWorkingDirectoryFile, fs::current_path());
    return;
  }
  if (beside_config && is_working_directory(*beside_config)) return;
  try {
    if (const auto note = home_note(flags, settings)) write_path_note(*note, fs::current_path());
  } catch (const FileError& error) {
    log::debug("other directories will not find this pipeline: {}", error.cause());
  }
}

void keep_found_state_dir(const Setting& running, Setting& fresh) {
  const Setting* const found = running.find("state_dir");
  if (found != nullptr && fresh.find("state_dir") == nullptr &&
      fs::path{found->string()}.filename() == ".tidemark")
    fresh.set("state_dir", "the default", found->string());
}

}  // namespace tidemark
