#pragma once

#include <string>
#include <string_view>

namespace tidemark::init {

// A URL or a libpq keyword string as the config has it, with a variable in place of any secret.
struct SecretUrl {
  // The URL as a TOML string.
  std::string value;
  // The environment variable's name. This and `meaning` are empty if the URL held no secret.
  std::string variable;
  // What the user must set the variable to.
  std::string meaning;

  // The key `url`, below a comment about its variable.
  [[nodiscard]] std::string lines() const;
};

// `owner` is "source" or a sink's name, and names the variable. `kind` is the sink's.
SecretUrl hide_secrets(std::string_view url, std::string_view owner, std::string_view kind = {});

}  // namespace tidemark::init
