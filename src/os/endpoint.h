#pragma once

#include <string>

#include "os/password_command.h"

namespace tidemark {

// Where a server is, and how to log in to it.
struct Endpoint {
  // A URI or a keyword string.
  std::string url;
  // If set, its output replaces any other password.
  PasswordCommand password_command;
};

}  // namespace tidemark
