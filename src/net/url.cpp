#include "net/url.h"

#include <algorithm>

#include "core/numbers.h"
#include "core/text.h"

namespace tidemark::net {
namespace {

std::string_view take_from(std::string_view& text, char mark) {
  const std::string_view taken = text.substr(std::min(text.find(mark), text.size()));
  text.remove_suffix(taken.size());
  return taken;
}

// Text after the colon that is no port is most likely a password, cut short at a slash.
bool is_host(std::string_view text) {
  const std::size_t name_end = text.starts_with('[') ? text.find(']') : 0;
  if (name_end == std::string_view::npos) return false;
  const std::size_t colon = text.find(':', name_end);
  if (colon == std::string_view::npos) return !text.empty();
  return colon > 0 && parse_integer<std::uint16_t>(text.substr(colon + 1)).value_or(0) > 0;
}

}  // namespace

std::optional<Url> Url::parse(std::string_view text) {
  const auto is_forbidden = [](unsigned char c) { return c <= ' ' || c == 0x7F || c == '#'; };
  const auto scheme_end = text.find("://");
  if (scheme_end == std::string_view::npos || std::ranges::any_of(text, is_forbidden)) {
    return std::nullopt;
  }
  Url url{.scheme = std::string{text.substr(0, scheme_end)}};
  text.remove_prefix(scheme_end + 3);
  url.query = take_from(text, '?');
  url.path = take_from(text, '/');
  if (const auto at = text.rfind('@'); at != std::string_view::npos) {
    std::string_view credentials = text.substr(0, at);
    const std::string_view rest = take_from(credentials, ':');
    const auto user = percent_decode(credentials);
    const auto password = percent_decode(rest.substr(rest.empty() ? 0 : 1));
    if (!user || !password) return std::nullopt;
    url.user = *user;
    url.password = *password;
    text.remove_prefix(at + 1);
  }
  url.host = text;
  return is_host(text) ? std::optional{url} : std::nullopt;
}

std::string without_brackets(std::string_view host) {
  return std::string{host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2)
                                                                  : host};
}

}  // namespace tidemark::net
