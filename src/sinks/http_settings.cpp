#include "sinks/http_settings.h"

#include <fmt/core.h>

namespace tidemark {

HttpTarget read_http_target(const Setting& url, const Setting& section, std::string_view prefix,
                            std::string_view example) {
  const auto parsed = net::Url::parse(std::string_view{url.string()}.substr(prefix.size()));
  if (!parsed || !parsed->is_http()) {
    url.reject("is not a valid URL",
               fmt::format("write {}, percent-encoding any password", example));
  }
  HttpTarget target{*parsed, {.user = parsed->user, .password = parsed->password}};
  section.read_text("user", target.options.user);
  section.read_text("password", target.options.password);
  section.read_text("ca_file", target.options.ca_file);
  return target;
}

}  // namespace tidemark
