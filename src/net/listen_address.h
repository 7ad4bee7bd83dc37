#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "os/descriptor.h"

namespace tidemark::net {

// HOST:PORT, with an IPv6 address in brackets. Port 0 lets the system choose.
struct ListenAddress {
  std::string host;
  std::uint16_t port = 0;

  static std::optional<ListenAddress> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
};

// Judges by spelling and not by DNS, since whoever controls a name can point it anywhere.
bool is_loopback(std::string_view host);

// Fills in a port that was left to the system. Throws StopError.
Descriptor listen_on(ListenAddress& address);

}  // namespace tidemark::net
