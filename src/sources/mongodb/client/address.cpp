#include "sources/mongodb/client/address.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <stdexcept>

#include "core/text.h"
#include "format/json_text.h"

namespace tidemark::mongodb {
namespace {

// As it is loaded, the library makes a file of counters for a tool of its own, in every process.
// It would stay behind after a kill.
[[gnu::constructor]] void remove_counters_file() {
  shm_unlink(("/mongoc-" + std::to_string(getpid())).c_str());
}

void prepare_library() {
  static std::once_flag once;
  std::call_once(once, [] {
    mongoc_init();
    // The driver's warnings quote parts of the URL, which may be secret.
    mongoc_log_set_handler(nullptr, nullptr);
  });
}

// The library passes over an option that it does not know, so a misspelt `tls` would be plain text.
bool has_unknown_option(std::string_view url) {
  constexpr std::array<std::string_view, 11> kOthers{MONGOC_URI_AUTHMECHANISM,
                                                     MONGOC_URI_AUTHMECHANISMPROPERTIES,
                                                     MONGOC_URI_AUTHSOURCE,
                                                     MONGOC_URI_COMPRESSORS,
                                                     MONGOC_URI_GSSAPISERVICENAME,
                                                     MONGOC_URI_READCONCERNLEVEL,
                                                     MONGOC_URI_READPREFERENCE,
                                                     MONGOC_URI_READPREFERENCETAGS,
                                                     MONGOC_URI_W,
                                                     "uuidrepresentation",
                                                     "maxconnecting"};
  const std::size_t start = url.find('?', url.find('/', url.find("//") + 2));
  if (start == std::string_view::npos) return false;
  return std::ranges::any_of(split(url.substr(start + 1), '&'), [&](std::string_view option) {
    const std::string name = ascii_lower(option.substr(0, option.find('=')));
    return std::ranges::count(kOthers, name) == 0 && !mongoc_uri_option_is_bool(name.c_str()) &&
           !mongoc_uri_option_is_int32(name.c_str()) && !mongoc_uri_option_is_utf8(name.c_str());
  });
}

}  // namespace

Address::Address(const std::string& url) {
  prepare_library();
  uri_.reset(mongoc_uri_new_with_error(url.c_str(), nullptr));
  if (!uri_) throw std::invalid_argument{"is not a valid MongoDB connection string"};
  if (has_unknown_option(url))
    throw std::invalid_argument{"has an option that MongoDB's C driver does not know"};
  if (mongoc_uri_get_database(get()) == nullptr) throw std::invalid_argument{"names no database"};
}

std::string Address::text() const {
  const char* const service = mongoc_uri_get_srv_hostname(get());
  std::vector<std::string> hosts;
  if (service != nullptr) hosts.emplace_back(service);
  for (const auto* host = mongoc_uri_get_hosts(get()); host != nullptr; host = host->next)
    hosts.emplace_back(static_cast<const char*>(host->host_and_port));
  return fmt::format("{}/{}", join(hosts, ","), database());
}

std::string Address::grant_of(std::string_view role, std::string_view database) const {
  const char* const user = mongoc_uri_get_username(get());
  if (user == nullptr) return "put a user and a password in the source's URL";
  return fmt::format("db.getSiblingDB({}).grantRolesToUser({}, [{{role: {}, db: {}}}])",
                     json_string(mongoc_uri_get_auth_source(get())), json_string(user),
                     json_string(role), json_string(database));
}

}  // namespace tidemark::mongodb
