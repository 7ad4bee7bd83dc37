#include "sources/mysql/client/address.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "core/numbers.h"
#include "core/text.h"
#include "net/url.h"

namespace tidemark::mysql {
namespace {

Address::Tls read_tls_mode(const std::string& value) {
  constexpr std::array<std::string_view, 5> kModes{"disabled", "preferred", "required", "verify_ca",
                                                   "verify_identity"};
  const auto* const found = std::ranges::find(kModes, ascii_lower(value));
  if (found == kModes.end())
    throw std::invalid_argument{
        "has an ssl-mode that is not DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY"};
  return static_cast<Address::Tls>(found - kModes.begin());
}

void read_options(std::string_view query, Address& address) {
  std::optional<Address::Tls> mode;
  for (const std::string_view option : split(query, '&')) {
    const std::string_view name = option.substr(0, option.find('='));
    const std::string value =
        percent_decode(option.substr(std::min(name.size() + 1, option.size()))).value_or("");
    if (value.empty()) throw std::invalid_argument{"has an option without a value"};
    if (name == "ssl-mode") {
      mode = read_tls_mode(value);
    } else if (name == "ssl-ca") {
      address.ca_file = value;
    } else if (name == "ssl-cert") {
      address.cert_file = value;
    } else if (name == "ssl-key") {
      address.key_file = value;
    } else if (name == "socket") {
      address.socket = value;
    } else {
      throw std::invalid_argument{
          "has an option that is not ssl-mode, ssl-ca, ssl-cert, ssl-key or socket"};
    }
  }
  // Whoever names a certificate has asked for TLS.
  if (!address.cert_file.empty()) address.tls = Address::Tls::Required;
  if (!address.ca_file.empty()) address.tls = Address::Tls::VerifyCa;
  address.tls = mode.value_or(address.tls);
}

}  // namespace

Address Address::parse(const std::string& url) {
  const auto parts = net::Url::parse(url);
  if (!parts) throw std::invalid_argument{"is not a URL"};
  Address address{.user = parts->user, .password = parts->password};
  const std::string place = parts->host_and_port(static_cast<int>(address.port));
  const std::size_t colon = place.rfind(':');
  address.host = net::without_brackets(place.substr(0, colon));
  address.port = parse_integer<std::uint16_t>(place.substr(colon + 1)).value_or(0);
  if (address.port == 0) throw std::invalid_argument{"has no valid port"};
  if (!parts->path.empty()) address.database = percent_decode(parts->path.substr(1)).value_or("");
  if (address.database.empty()) throw std::invalid_argument{"names no database"};
  if (!parts->query.empty()) read_options(std::string_view{parts->query}.substr(1), address);
  return address;
}

std::string Address::text() const {
  return socket.empty() ? fmt::format("{}:{}/{}", host, port, database) : socket + '/' + database;
}

}  // namespace tidemark::mysql
