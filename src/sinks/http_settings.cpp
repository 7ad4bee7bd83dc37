#include "sinks/http_settings.h"

#include <fmt/core.h>

namespace tidemark {

void read_http_options(const Setting& section, net::HttpOptions& options) {
  section.read_text("user", options.user);
  section.read_text("password", options.password);
  options.password_command = PasswordCommand{section};
  section.read_text("ca_file", options.ca_file);
  section.read_text("cert_file", options.cert_file);
  section.read_text("key_file", options.key_file);
  if (const Setting* const key = section.find("key_file");
      key != nullptr && options.cert_file.empty())
    key->reject("is given without cert_file", "add cert_file, or remove key_file");
}

HttpTarget read_http_target(const Setting& url, const Setting& section, std::string_view prefix,
                            std::string_view example) {
  const auto parsed = net::Url::parse(std::string_view{url.string()}.substr(prefix.size()));
  if (!parsed || !parsed->is_http()) {
    url.reject("is not a valid URL",
               fmt::format("write {}, percent-encoding any password", example));
  }
  HttpTarget target{*parsed, {.user = parsed->user, .password = parsed->password}};
  read_http_options(section, target.options);
  if (target.options.password_command.is_set() && !parsed->password.empty())
    url.reject("holds a password, beside password_command", "remove one of the two");
  return target;
}

}  // namespace tidemark
