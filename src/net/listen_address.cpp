#include "net/listen_address.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netdb.h>

#include <memory>
#include <system_error>

#include "core/error.h"
#include "core/numbers.h"
#include "core/text.h"
#include "net/url.h"

namespace tidemark::net {

std::optional<ListenAddress> ListenAddress::parse(std::string_view text) {
  const auto colon = text.rfind(':');
  if (colon == 0 || colon == std::string_view::npos) return std::nullopt;
  const std::string_view host = text.substr(0, colon);
  const auto port = parse_integer<std::uint16_t>(text.substr(colon + 1));
  const bool is_bare_ipv6 =
      host.find(':') != std::string_view::npos && without_brackets(host) == host;
  if (!port || is_bare_ipv6) return std::nullopt;
  return ListenAddress{std::string{host}, *port};
}

std::string ListenAddress::text() const { return fmt::format("{}:{}", host, port); }

bool is_loopback(std::string_view host) {
  const std::string name = without_brackets(host);
  in_addr four{};
  in6_addr six{};
  if (::inet_pton(AF_INET, name.c_str(), &four) == 1)
    return ntohl(four.s_addr) >> 24U == IN_LOOPBACKNET;
  if (::inet_pton(AF_INET6, name.c_str(), &six) == 1) return IN6_IS_ADDR_LOOPBACK(&six);
  return ascii_lower(name) == "localhost";
}

Descriptor listen_on(ListenAddress& address) {
  const auto failure = [&](std::string_view reason) {
    return StopError{fmt::format("cannot listen on {}: {}", address.text(), reason),
                     "give --listen an address of this machine, with a free port"};
  };
  const std::string host =
      ascii_lower(address.host) == "localhost" ? "127.0.0.1" : without_brackets(address.host);
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int code =
          ::getaddrinfo(host.c_str(), std::to_string(address.port).c_str(), &hints, &first);
      code != 0) {
    throw failure(::gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> found{first, ::freeaddrinfo};

  Descriptor socket{::socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  const int on = 1;
  if (socket.get() < 0 ||
      ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      ::bind(socket.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0 ||
      ::getsockname(socket.get(), found->ai_addr, &found->ai_addrlen) != 0) {
    throw failure(std::generic_category().message(errno));
  }
  // Both families keep the port in the same place.
  address.port = ntohs(reinterpret_cast<const sockaddr_in*>(found->ai_addr)->sin_port);
  return socket;
}

}  // namespace tidemark::net
