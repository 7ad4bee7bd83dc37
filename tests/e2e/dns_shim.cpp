// A resolver that asks nobody, for LD_PRELOAD. Every SRV record names DNS_SHIM_HOST and
// DNS_SHIM_PORT, there is no other record, and every host is the loopback address.

#include <arpa/nameser.h>
#include <dlfcn.h>
#include <netdb.h>
#include <resolv.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <string>

namespace {

std::string setting(const char* name) {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets one
  return value == nullptr ? "" : value;
}

std::string two_bytes(std::size_t number) {
  return {static_cast<char>(number >> 8U), static_cast<char>(number)};
}

std::string labels_of(const std::string& name) {
  std::string labels;
  std::istringstream parts{name};
  for (std::string part; std::getline(parts, part, '.');)
    (labels += static_cast<char>(part.size())) += part;
  return labels + '\0';
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
extern "C" int res_nsearch(res_state /*state*/, const char* name, int /*family*/, int type,
                           unsigned char* answer, int /*size*/) noexcept {
  if (type != ns_t_srv) {
    h_errno = NO_DATA;
    return -1;
  }
  const std::string priority_and_weight(4, '\0');
  const std::string record = priority_and_weight + two_bytes(std::stoul(setting("DNS_SHIM_PORT"))) +
                             labels_of(setting("DNS_SHIM_HOST"));
  const std::string header_of_one_answer{"\0\0\x80\0\0\0\0\1\0\0\0\0", NS_HFIXEDSZ};
  const std::string time_to_live = two_bytes(0) + two_bytes(60);
  const std::string message = header_of_one_answer + labels_of(name) + two_bytes(ns_t_srv) +
                              two_bytes(ns_c_in) + time_to_live + two_bytes(record.size()) + record;
  std::ranges::copy(message, answer);
  return static_cast<int>(message.size());
}

extern "C" int getaddrinfo(const char* /*host*/, const char* port, const addrinfo* hints,
                           addrinfo** found) {
  static const auto real =
      reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  return real("127.0.0.1", port, hints, found);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
