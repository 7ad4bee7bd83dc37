#pragma once

#include <string>
#include <string_view>

namespace tidemark::init {

// A URL or a libpq keyword string as the config has it, with a variable in place of any secret.
struct SecretUrl {
  // In TOML.
  std::string value;
  // Both are empty if it held no secret.
  std::string variable;
  // What the user must set the variable to.
  std::string meaning;

  // The key `url`, below a comment about its variable.
  [[nodiscard]] std::string lines() const;
};

// `owner` is "source" or a sink's name, and names the variable. `kind` is the sink's.
SecretUrl hide_secrets(std::string_view url, std::string_view owner, std::string_view kind = {});

}  // namespace tidemark::init
