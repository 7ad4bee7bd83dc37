// A MongoDB connector's connection string, with its other properties folded in.

#include <fmt/core.h>

#include <algorithm>

#include "cli/import/import.h"
#include "core/error.h"
#include "core/text.h"

namespace tidemark::importing {
namespace {

struct ConnectionString {
  // A reference to a secret may hold any of the characters that part a URL.
  explicit ConnectionString(std::string_view text) {
    std::string plain{text};
    for (auto open = plain.find("${"); open != std::string::npos; open = plain.find("${")) {
      const std::size_t size = std::min(plain.find('}', open), plain.size()) - open;
      plain.replace(open, size, size, '_');
    }
    const std::size_t start = plain.find("://") + 3;
    const std::size_t query = std::min(plain.find('?', start), plain.size());
    const std::size_t path = std::min(plain.find('/', start), query);
    const std::size_t at = plain.rfind('@', path);
    const std::size_t first_host = at == std::string::npos ? start : at + 1;
    scheme = text.substr(0, start);
    login = text.substr(start, first_host - start);
    hosts = text.substr(first_host, path - first_host);
    if (path < query) database = text.substr(path + 1, query - path - 1);
    if (query < text.size()) options = split_list(text.substr(query + 1), '&');
  }

  [[nodiscard]] auto find(std::string_view name) const {
    return std::ranges::find_if(options, [&](const std::string& option) {
      return ascii_lower(option.substr(0, option.find('='))) == ascii_lower(name);
    });
  }

  void set(std::string_view name, std::string_view value) {
    if (const auto old = find(name); old != options.end()) options.erase(old);
    options.push_back(fmt::format("{}={}", name, value));
  }

  // Without authSource, a password is checked in the URL's database, or in admin if it has none.
  [[nodiscard]] bool logs_in_at_its_database() const {
    const auto mechanism = find("authMechanism");
    return !login.empty() && find("authSource") == options.end() &&
           (mechanism == options.end() || mechanism->find("SCRAM") != std::string::npos);
  }

  std::string scheme;
  std::string login;
  std::string hosts;
  std::string database;
  std::vector<std::string> options;
};

void fold_login(Translation& from, ConnectionString& url) {
  const auto user = from.take("mongodb.user");
  const auto password = from.take("mongodb.password");
  const std::string source = from.take("mongodb.authsource").value_or("admin");
  if (!user) return;
  url.login = fmt::format("{}{}@", in_url(*user), password ? ':' + in_url(*password) : "");
  url.set("authSource", in_url(source));
}

}  // namespace

std::string mongodb_url(Translation& from, const std::string& database) {
  const std::string property = "mongodb.connection.string";
  const auto given = from.take(property);
  if (!given) throw UsageError{"the connector has no " + property, "add it"};
  if (!given->starts_with("mongodb://") && !given->starts_with("mongodb+srv://")) {
    from.report(property,
                "it is copied as it is, and must give a URL with the login and a database");
    return *given;
  }
  ConnectionString url{*given};
  fold_login(from, url);
  if (url.database.empty() && url.logs_in_at_its_database()) url.set("authSource", "admin");
  if (url.database.empty()) url.database = database;
  if (from.take_flag("mongodb.ssl.enabled", false) && url.find("ssl") == url.options.end())
    url.set("tls", "true");
  if (from.take_flag("mongodb.ssl.invalid.hostname.allowed", false))
    url.set("tlsAllowInvalidHostnames", "true");
  return fmt::format("{}{}{}/{}{}{}", url.scheme, url.login, url.hosts, url.database,
                     url.options.empty() ? "" : "?", join(url.options, "&"));
}

}  // namespace tidemark::importing
