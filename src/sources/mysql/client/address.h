#pragma once

#include <optional>
#include <string>

namespace tidemark::mysql {

// mysql://user:password@host:3306/database?ssl-mode=VERIFY_IDENTITY&ssl-ca=FILE
struct Address {
  // In the order of MySQL's ssl-mode.
  enum class Tls : std::uint8_t { Disabled, Preferred, Required, VerifyCa, VerifyIdentity };

  std::string user;
  std::string password;
  std::string host;
  unsigned port = 3306;
  std::string database;
  std::string socket;
  Tls tls = Tls::Preferred;
  std::string ca_file;
  std::string cert_file;
  std::string key_file;

  // Throws std::invalid_argument, in words that repeat no part of the URL.
  static Address parse(const std::string& url);
  // Host, port and database, with no secret.
  [[nodiscard]] std::string text() const;
};

}  // namespace tidemark::mysql
