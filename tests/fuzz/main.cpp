#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

#include "fuzz/target.h"
#include "os/file.h"
#include "os/log.h"
#include "os/process.h"

// Warnings would bury the fuzzer's own output.
void tidemark::log::write(Level /*level*/, std::string_view /*message*/) {}

namespace tidemark::fuzz {
namespace {

namespace fs = std::filesystem;

// libFuzzer passes over flags with two dashes.
constexpr std::string_view kTargetFlag = "--target=";

void (*run_chosen_target)(Input) = nullptr;

std::string dictionary_text(Texts words) {
  words.emplace_back(Input::kPartEnd);
  std::string text;
  for (const std::string& word : words) {
    text += '"';
    for (const char c : word) text += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    text += "\"\n";
  }
  return text;
}

// Writes the seeds and the dictionary, and puts our flags first, so that the user's override them.
Texts prepare(const Target& target, Texts arguments) {
  const fs::path home = fs::read_symlink("/proc/self/exe").parent_path() / "runs" / target.name;
  fs::create_directories(home / "corpus");
  for (std::size_t i = 0; i < target.seeds.size(); ++i) {
    write_file(home / "corpus" / fmt::format("seed-{}", i), target.seeds[i]);
  }
  write_file(home / "dictionary", dictionary_text(target.dictionary));

  const auto is_flag = [](const std::string& argument) { return argument.starts_with('-'); };
  if (std::all_of(arguments.begin() + 1, arguments.end(), is_flag)) {
    arguments.push_back(home / "corpus");
  }
  arguments.insert(arguments.begin() + 1,
                   {fmt::format("-dict={}/dictionary", home.string()),
                    fmt::format("-artifact_prefix={}/", home.string()), "-max_len=4096",
                    "-malloc_limit_mb=64", "-timeout=20", "-print_final_stats=1"});
  return arguments;
}

Texts choose_target(const Texts& arguments) {
  const std::vector targets{pgoutput_target(), copy_target(),    values_target(),  spill_target(),
                            recovery_target(), cursors_target(), journal_target(), binlog_target()};
  const auto given = [&](std::string_view flag) { return std::ranges::count(arguments, flag) > 0; };
  for (const Target& target : targets) {
    if (!given(fmt::format("{}{}", kTargetFlag, target.name))) continue;
    run_chosen_target = target.run;
    return prepare(target, arguments);
  }
  const bool listing = given("--list");
  if (!listing) fmt::print(stderr, "Give {}NAME with one of these:\n", kTargetFlag);
  for (const Target& target : targets) fmt::print(listing ? stdout : stderr, "{}\n", target.name);
  std::exit(listing ? 0 : 2);
}

struct Scratch {
  Scratch() { fs::create_directory(path); }
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path = (::access("/dev/shm", W_OK) == 0 ? "/dev/shm" : fs::temp_directory_path()) /
                  ("tidemark-fuzz-" + random_id());
};

}  // namespace

const fs::path& scratch_directory() {
  static const Scratch scratch;
  return scratch.path;
}

void write_file(const fs::path& path, std::string_view content) {
  File{path, O_WRONLY | O_CREAT | O_TRUNC}.write_at(0, content);
}

}  // namespace tidemark::fuzz

// NOLINTBEGIN(*-identifier-naming): libFuzzer's names
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  static auto arguments = tidemark::fuzz::choose_target({*argv, *argv + *argc});
  static std::vector<char*> pointers;
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  *argc = static_cast<int>(arguments.size());
  *argv = pointers.data();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tidemark::fuzz;
  run_chosen_target(Input{{reinterpret_cast<const char*>(data), size}});
  return 0;
}
// NOLINTEND(*-identifier-naming)
