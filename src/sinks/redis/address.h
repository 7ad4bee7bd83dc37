#pragma once

#include <string>
#include <vector>

#include "core/settings.h"
#include "net/socket.h"
#include "os/password_command.h"

namespace tidemark::redis {

struct Login {
  std::string user;
  std::string password;
  PasswordCommand command;
  // What the user needs, as ACL SETUSER takes it. For the fix of a refusal.
  std::string commands;
  std::string keys = "~*";
};

// One server, or the master that sentinels name.
struct Address {
  // Without a host if there are sentinels.
  net::SocketOptions socket;
  Login login;
  std::string database = "0";
  bool is_sentinel = false;

  std::vector<std::string> sentinels;
  std::string master;
  Login sentinel_login;

  // What the user says that maxmemory-policy is, for a server that does not tell.
  std::string stated_policy;

  // The address as a URL, without secrets.
  [[nodiscard]] std::string text() const;
};

// Throws UsageError for a bad URL or setting.
Address read_address(const Setting& url, const Setting& section);

}  // namespace tidemark::redis
