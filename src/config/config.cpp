#include "config/config.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"
#include "core/text.h"

namespace tidemark {

const SinkConfig& Config::sink_named(std::string_view sink) const {
  if (const SinkConfig* const found = find_sink(sink)) return *found;
  std::vector<std::string> names(sinks.size());
  std::ranges::transform(sinks, names.begin(), &SinkConfig::name);
  throw UsageError{fmt::format("the pipeline has no sink named {}", sink),
                   "name one of " + join(names)};
}

}  // namespace tidemark
