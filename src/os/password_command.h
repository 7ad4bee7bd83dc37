#pragma once

#include <stop_token>
#include <string>

#include "core/settings.h"

namespace tidemark {

// A shell command that prints a password. It is run for each new connection, so that short-lived
// tokens and rotated passwords work. No error repeats the command or its output.
class PasswordCommand {
 public:
  PasswordCommand() = default;
  // From the section's `password_command`, which may be absent.
  explicit PasswordCommand(const Setting& section);

  [[nodiscard]] bool is_set() const { return !command_.empty(); }
  // What the command prints, without its last line end. Throws LoginRefused if it fails, prints
  // nothing or takes too long, and Cancelled on a stop.
  [[nodiscard]] std::string run(const std::stop_token& stop) const;

 private:
  std::string command_;
};

}  // namespace tidemark
