#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "core/settings.h"
#include "sinks/sink.h"

namespace tidemark {

inline constexpr std::array<std::string_view, 12> kSearchSinkKeys{
    "index",    "mappings", "index_settings", "max_size",  "timeout",  "user",
    "password", "api_key",  "ca_file",        "cert_file", "key_file", "password_command"};

// One index for each table, in OpenSearch or Elasticsearch. See docs/reference/search.md.
std::unique_ptr<Sink> make_search_sink(const Setting& url, const Setting& section);

}  // namespace tidemark
