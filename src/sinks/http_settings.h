#pragma once

#include <string_view>

#include "core/settings.h"
#include "net/http_client.h"
#include "net/url.h"

namespace tidemark {

struct HttpTarget {
  net::Url url;
  net::HttpOptions options;
};

// Reads the keys `user`, `password`, `password_command`, `ca_file`, `cert_file` and `key_file`.
// Those that are absent leave `options` as they are.
void read_http_options(const Setting& section, net::HttpOptions& options);

// Reads an http or https URL that follows `prefix`, and the keys above. `example` shows a right
// URL.
HttpTarget read_http_target(const Setting& url, const Setting& section, std::string_view prefix,
                            std::string_view example);

}  // namespace tidemark
