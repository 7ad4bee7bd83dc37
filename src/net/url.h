#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tidemark::net {

// scheme://user:password@host/path?query
struct Url {
  std::string scheme;
  // The user and the password are percent-decoded.
  std::string user;
  std::string password;
  // With its port, if one was given.
  std::string host;
  // As written. Empty, or starting with a slash.
  std::string path;
  // As written, with its question mark.
  std::string query;

  static std::optional<Url> parse(std::string_view text);

  // The URL without its login and query, which may hold a secret.
  [[nodiscard]] std::string base() const { return scheme + "://" + host + path; }
  [[nodiscard]] std::string host_and_port(int usual) const {
    const bool has_port = !host.ends_with(']') && host.find(':') != std::string::npos;
    return has_port ? host : host + ':' + std::to_string(usual);
  }
  [[nodiscard]] bool is_http() const { return scheme == "http" || scheme == "https"; }
  void drop_last_slash() {
    if (path.ends_with('/')) path.pop_back();
  }
};

// An IPv6 address stands in brackets wherever a port may follow it.
std::string without_brackets(std::string_view host);

}  // namespace tidemark::net
