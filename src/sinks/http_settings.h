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

// Reads an http or https URL that follows `prefix`, and the keys `user`, `password` and `ca_file`.
// `example` shows a right URL.
HttpTarget read_http_target(const Setting& url, const Setting& section, std::string_view prefix,
                            std::string_view example);

}  // namespace tidemark
