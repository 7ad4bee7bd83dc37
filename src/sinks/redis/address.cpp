#include "sinks/redis/address.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/numbers.h"
#include "core/text.h"
#include "net/url.h"

namespace tidemark::redis {
namespace {

constexpr int kServerPort = 6379;
constexpr int kSentinelPort = 26379;

// Leaves the URL with its first host only, and gives them all with their ports.
std::vector<std::string> take_sentinel_hosts(std::string& url) {
  const std::size_t authority = url.find("://") + 3;
  const std::size_t end = std::min(url.find('/', authority), url.size());
  const std::size_t at = url.rfind('@', end);
  const std::size_t start = at == std::string::npos ? authority : at + 1;
  const std::string list = url.substr(start, end - start);
  std::vector<std::string> hosts;
  for (const std::string_view host : split(list, ',')) {
    const auto parsed = net::Url::parse(fmt::format("redis://{}", trim(host)));
    if (!parsed || !parsed->query.empty()) return {};
    hosts.push_back(parsed->host_and_port(kSentinelPort));
  }
  if (!hosts.empty()) url.replace(start, list.size(), hosts.front());
  return hosts;
}

std::optional<Address> parse_address(std::string text) {
  Address address;
  const bool has_sentinels =
      text.starts_with("redis+sentinel://") || text.starts_with("rediss+sentinel://");
  if (has_sentinels) address.sentinels = take_sentinel_hosts(text);
  const auto url = net::Url::parse(text);
  if (!url || !url->query.empty()) return std::nullopt;
  std::vector<std::string_view> path = split(url->path, '/');
  if (has_sentinels) {
    if (address.sentinels.empty() || path.empty()) return std::nullopt;
    address.master = percent_decode(path.front()).value_or("");
    if (address.master.empty()) return std::nullopt;
    path.erase(path.begin());
  } else {
    if (url->scheme != "redis" && url->scheme != "rediss") return std::nullopt;
    address.socket.host = url->host_and_port(kServerPort);
  }
  if (path.size() > 1 || (!path.empty() && !parse_integer<unsigned>(path.front())))
    return std::nullopt;
  if (!path.empty()) address.database = path.front();
  address.socket.tls = url->scheme.starts_with("rediss");
  address.login = {url->user, url->password};
  return address;
}

Login read_sentinel_login(const Setting& section, bool has_sentinels) {
  constexpr std::string_view kPrefix = "sentinel_";
  Setting own{section.key(), "", "", Setting::Section{}};
  for (const Setting& member : section.members()) {
    if (!member.key().starts_with(kPrefix)) continue;
    if (!has_sentinels)
      member.reject("has no use here", "write a redis+sentinel:// URL, or remove it");
    if (member.key() == "sentinel_password" && section.find("sentinel_password_command") != nullptr)
      member.reject("is given beside sentinel_password_command", "remove one of the two");
    own.set(member.key().substr(kPrefix.size()), "", member.nonempty_string());
  }
  Login login{
      .command = PasswordCommand{own},
      .commands = "+hello +sentinel|get-master-addr-by-name +sentinel|master +sentinel|replicas"};
  own.read_text("user", login.user);
  own.read_text("password", login.password);
  return login;
}

}  // namespace

std::string Address::text() const {
  if (sentinels.empty()) return fmt::format("redis://{}/{}", socket.host, database);
  return fmt::format("redis+sentinel://{}/{}/{}", join(sentinels, ","), master, database);
}

Address read_address(const Setting& url, const Setting& section) {
  auto parsed = parse_address(url.string());
  if (!parsed) {
    url.reject("is not a Redis URL",
               "write redis://USER:PASSWORD@HOST:6379/0 or "
               "redis+sentinel://USER:PASSWORD@HOST:26379,HOST:26379/MASTER/0, with rediss for "
               "TLS, percent-encoding the password");
  }
  Address address = std::move(*parsed);
  section.read_text("user", address.login.user);
  section.read_text("password", address.login.password);
  address.login.command = PasswordCommand{section};
  address.sentinel_login = read_sentinel_login(section, !address.sentinels.empty());
  section.read_text("ca_file", address.socket.ca_file);
  section.read_text("cert_file", address.socket.cert_file);
  section.read_text("key_file", address.socket.key_file);
  section.read_text("maxmemory_policy", address.stated_policy);
  // A master that has gone silent is being replaced.
  if (!address.sentinels.empty()) address.socket.timeout = std::chrono::seconds{10};
  if (const auto* s = section.find("timeout"))
    address.socket.timeout = s->duration(std::chrono::seconds{1});
  return address;
}

}  // namespace tidemark::redis
