#pragma once

#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

#include "core/error.h"
#include "core/text.h"
#include "os/file.h"

namespace tidemark {

// Packed keys that `verify` hands to the pipeline for repair: after a header, one a line,
// percent-encoded. A stored format, since the repair may outlast both processes.
inline constexpr std::string_view kKeyListHeader = "tidemark keys 1";

class KeyList {
 public:
  explicit KeyList(std::filesystem::path path) : path_{std::move(path)}, file_{path_} {
    if (!std::getline(file_, line_) || line_ != kKeyListHeader) fail();
  }

  std::optional<std::string> next() {
    if (!std::getline(file_, line_)) {
      if (file_.bad()) fail();
      return std::nullopt;
    }
    std::string key;
    for (const std::string_view part : split(line_, ' '))
      (key += percent_decode(part == kNothing ? "" : part).value_or("")) += '\0';
    return key;
  }

  static std::string line_for(std::string_view key) {
    std::string line;
    for (auto end = key.find('\0'); end != std::string_view::npos; end = key.find('\0')) {
      (line += end == 0 ? std::string{kNothing} : percent_encode(key.substr(0, end))) += ' ';
      key.remove_prefix(end + 1);
    }
    return line + '\n';
  }

 private:
  // Spells an empty part, which a packed key has between two NULs.
  static constexpr std::string_view kNothing = "%";

  [[noreturn]] void fail() const {
    throw StopError{path_.string() + " is missing or damaged",
                    "run `tidemark verify --repair` again"};
  }

  std::filesystem::path path_;
  std::ifstream file_;
  std::string line_;
};

}  // namespace tidemark
