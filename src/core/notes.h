#pragma once

#include <functional>
#include <optional>
#include <string>

namespace tidemark {

// A small document that is kept with the pipeline's state for a sink or the source, in a format of
// theirs. Saving costs a sync, and throws without the lease.
struct Notes {
  // Where the document is stored, for error messages.
  std::string place;
  std::function<std::optional<std::string>()> load = [] { return std::nullopt; };
  std::function<void(const std::string&)> save = [](const std::string&) {};
};

}  // namespace tidemark
